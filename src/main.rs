use std::alloc::System;

use postern::sys::Sparing;

#[global_allocator]
static ALLOCATOR: Sparing<System> = Sparing(System);

fn main() -> std::process::ExitCode {
    postern::cli::main()
}
