use std::alloc::System;

use postern::wire::pages::Sparing;

#[global_allocator]
static ALLOCATOR: Sparing<System> = Sparing(System);

fn main() -> std::process::ExitCode {
    postern::cli::main()
}
