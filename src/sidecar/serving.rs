//! Runs hyper's servers on a connection, within the sidecar's limits.

use std::{
    convert::Infallible,
    future::poll_fn,
    io::{self, IoSlice},
    pin::{Pin, pin},
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    task::{Context, Poll, ready},
    time::Duration,
};

use axum::{BoxError, body::Body};
use bytes::Bytes;
use futures_util::TryFutureExt;
use http::{Request, Response};
use http_body_util::BodyExt;
use hyper::{body::Incoming, server::conn, service::service_fn};
use hyper_util::rt::{TokioExecutor, TokioIo};
use tokio::io::{AsyncRead, AsyncWrite, AsyncWriteExt, ReadBuf};

use super::linger;
use crate::{
    api::{Code, Refusal},
    upstream::{
        HTTP1_BUFFER, Stream,
        valve::{Holder, Watched},
    },
};

pub(super) const LARGEST_HEAD: usize = 64 << 10;
pub(super) const MOST_HEADERS: usize = 100;
const MOST_STREAMS: u32 = 256;
/// An idle HTTP/1 connection rests without hyper, whose buffers are most of its memory. A busy one does so this rarely.
const BEFORE_REST: Duration = Duration::from_millis(50);

pub(super) type Asked = Request<Watched<Incoming>>;

/// A request that hyper could not read.
pub(super) struct Unparsed {
    pub refusal: Refusal,
    /// If the client has had no answer to it.
    stream: Option<Stream>,
}

/// Drops what hyper writes while no request is being answered: its own refusals, which give no reason.
pub(super) struct Muffled {
    pub stream: Stream,
    /// What hyper had read, but not parsed, when the connection went to rest.
    unread: Bytes,
    /// Set from a request until its answer is flushed. The service holds it, and so does an answer that is under way.
    is_answering: Arc<AtomicBool>,
    has_muffled: bool,
}

pub(super) async fn http1<F, B>(stream: Stream, answer: impl Fn(Asked) -> F) -> Result<(), Box<Unparsed>>
where
    F: Future<Output = Result<Response<B>, Infallible>>,
    B: hyper::body::Body<Data = Bytes, Error: Into<BoxError>> + Unpin + 'static,
{
    let (holder, is_answering) = (Holder::enrol(), Arc::<AtomicBool>::default());
    let (hold, answering) = (&holder.hold, Arc::downgrade(&is_answering));
    let mut io = Muffled { stream, unread: Bytes::new(), is_answering: is_answering.clone(), has_muffled: false };
    let mut service = service_fn(move |request: Request<Incoming>| {
        is_answering.store(true, Relaxed);
        let under_way = is_answering.clone();
        let keep_under_way = move |error: B::Error| {
            let _ = &under_way;
            error
        };
        let answered = answer(request.map(|body| Watched::new(body, hold)));
        answered.map_ok(move |response| response.map(|body| Watched::new(body, hold).map_err(keep_under_way)))
    });
    let mut server = conn::http1::Builder::new();
    server.max_buf_size(HTTP1_BUFFER).writev(true).auto_date_header(false);
    let served = loop {
        // Part of a head would be parsed again after each rest.
        let may_rest = io.unread.is_empty();
        let is_idle =
            || may_rest && hold.is_between_bodies() && answering.upgrade().is_some_and(|is| !is.load(Relaxed));
        let mut connection = Box::new(server.serve_connection(TokioIo::new(io), service).with_upgrades());
        let served = holder.unless_cut(pin!(until_idle(&mut connection, is_idle))).await;
        {
            let Some(parts) = { connection }.into_parts() else { return Ok(()) };
            (io, service) = (parts.io.into_inner(), parts.service);
            io.unread = Bytes::copy_from_slice(&parts.read_buf);
        }
        match served {
            Some(None) if io.unread.is_empty() => {
                if holder.unless_cut(pin!(poll_fn(|cx| io.stream.poll_readable(cx)))).await.is_none() {
                    return Ok(());
                }
            }
            Some(None) => {}
            ended => break ended.flatten(),
        }
    };
    match served {
        Some(Err(error)) if error.is_parse() => return Err(Unparsed::new(error, io.has_muffled.then_some(io.stream))),
        Some(Err(error)) if !error.is_user() => {}
        Some(Ok(())) => {}
        // To an HTTP/1.0 client, a close is the end of the answer.
        Some(Err(_)) | None => io.stream.socket().reset_on_drop(true),
    }
    Ok(())
}

pub(super) async fn http2<F, B>(stream: Stream, answer: impl Fn(Asked) -> F) -> Result<(), Box<Unparsed>>
where
    F: Future<Output = Result<Response<B>, Infallible>> + Send + 'static,
    B: hyper::body::Body<Data = Bytes, Error: Into<BoxError>> + Send + Unpin + 'static,
{
    let holder = Holder::enrol();
    let service = service_fn(|request: Request<Incoming>| {
        let hold = holder.hold.clone();
        let answered = answer(request.map(|body| Watched::new(body, &hold)));
        answered.map_ok(move |response| response.map(|body| Watched::new(body, &hold)))
    });
    let mut server = conn::http2::Builder::new(TokioExecutor::new());
    server.max_concurrent_streams(MOST_STREAMS).max_header_list_size(2 * LARGEST_HEAD as u32).auto_date_header(false);
    match holder.unless_cut(pin!(server.serve_connection(TokioIo::new(stream), service))).await {
        Some(Err(error)) if error.is_parse() => Err(Unparsed::new(error, None)),
        _ => Ok(()),
    }
}

/// Gives `None` if the connection is found idle once it has been served for a moment.
async fn until_idle<C: Future + Unpin>(connection: &mut C, is_idle: impl Fn() -> bool) -> Option<C::Output> {
    let mut moment = pin!(tokio::time::sleep(BEFORE_REST));
    poll_fn(|cx| match Pin::new(&mut *connection).poll(cx) {
        Poll::Pending if is_idle() => moment.as_mut().poll(cx).map(|()| None),
        polled => polled.map(Some),
    })
    .await
}

pub(super) fn head_too_large() -> Refusal {
    let limit = LARGEST_HEAD >> 10;
    Refusal::new(
        Code::TooLarge,
        format!("a request's URL and headers are limited to {limit} KiB and {MOST_HEADERS} headers"),
    )
}

impl Unparsed {
    fn new(error: hyper::Error, stream: Option<Stream>) -> Box<Self> {
        let invalid = || Refusal::new(Code::InvalidRequest, "the request is not valid HTTP");
        let refusal = if error.is_parse_too_large() { head_too_large() } else { invalid() };
        Box::new(Self { refusal: refusal.because(error), stream })
    }

    /// Sends one of our own small answers, and closes.
    pub async fn answer(self, response: Response<Body>) {
        let (Some(mut stream), (head, body)) = (self.stream, response.into_parts()) else { return };
        let body = body.collect().await.unwrap_or_default().to_bytes();
        let mut text = format!("HTTP/1.1 {}\r\nconnection: close\r\ncontent-length: {}\r\n", head.status, body.len());
        for (name, value) in &head.headers {
            text += &format!("{name}: {}\r\n", value.to_str().unwrap_or_default());
        }
        let say = async {
            stream.write_all(&[text.as_bytes(), b"\r\n", &body].concat()).await?;
            stream.shutdown().await?;
            // Closing on unread bytes resets the connection, and the client might never read the answer.
            tokio::io::copy(&mut stream, &mut tokio::io::sink()).await
        };
        let _ = tokio::time::timeout(linger::LONGEST, say).await;
    }
}

impl Muffled {
    /// Only this and the service hold the flag. After an upgrade the service is gone, and everything passes.
    fn is_between_answers(&self) -> bool {
        Arc::strong_count(&self.is_answering) == 2
    }
}

impl AsyncRead for Muffled {
    fn poll_read(mut self: Pin<&mut Self>, cx: &mut Context<'_>, out: &mut ReadBuf<'_>) -> Poll<io::Result<()>> {
        if self.unread.is_empty() {
            return Pin::new(&mut self.stream).poll_read(cx, out);
        }
        let count = self.unread.len().min(out.remaining());
        out.put_slice(&self.unread.split_to(count));
        Poll::Ready(Ok(()))
    }
}

impl AsyncWrite for Muffled {
    fn poll_write(self: Pin<&mut Self>, cx: &mut Context<'_>, bytes: &[u8]) -> Poll<io::Result<usize>> {
        self.poll_write_vectored(cx, &[IoSlice::new(bytes)])
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        slices: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        if !self.is_answering.load(Relaxed) && self.is_between_answers() {
            self.has_muffled = true;
            return Poll::Ready(Ok(slices.iter().map(|slice| slice.len()).sum()));
        }
        Pin::new(&mut self.stream).poll_write_vectored(cx, slices)
    }

    fn is_write_vectored(&self) -> bool {
        true
    }

    /// hyper asks for this only once it has written all that it had.
    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        ready!(Pin::new(&mut self.stream).poll_flush(cx))?;
        if self.is_between_answers() {
            self.is_answering.store(false, Relaxed);
        }
        Poll::Ready(Ok(()))
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        // A connection that is closing must not go to rest.
        self.is_answering.store(true, Relaxed);
        if self.has_muffled { Poll::Ready(Ok(())) } else { Pin::new(&mut self.stream).poll_shutdown(cx) }
    }
}

#[cfg(test)]
mod tests {
    use tokio::{
        io::AsyncReadExt,
        net::{TcpListener, TcpStream},
    };

    use super::*;
    use crate::upstream::Socket;

    #[tokio::test(start_paused = true)]
    async fn a_cut_closes_a_connection_that_is_at_rest() {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let mut client = TcpStream::connect(listener.local_addr().unwrap()).await.unwrap();
        let stream = Stream::Plain(Socket::new(listener.accept().await.unwrap().0));
        let (hold, began) = (std::cell::OnceCell::new(), tokio::time::Instant::now());
        let answer = |request: Asked| {
            hold.get_or_init(|| request.body().hold().unwrap());
            async {
                request.collect().await.unwrap();
                Ok(Response::new(Body::from("!")))
            }
        };
        let rest_and_cut = async {
            client.write_all(b"POST / HTTP/1.1\r\ncontent-length: 1\r\n\r\n?").await.unwrap();
            while client.read_u8().await.unwrap() != b'!' {}
            tokio::time::sleep(10 * BEFORE_REST).await;
            hold.get().unwrap().upgrade().expect("it is open until it is cut").cut();
            tokio::time::sleep(10 * BEFORE_REST).await;
        };
        tokio::select! {
            biased;
            served = http1(stream, answer) => assert!(served.is_ok()),
            () = rest_and_cut => panic!("it outlived the cut"),
        }
        assert_eq!(client.read(&mut [0]).await.unwrap(), 0);
        assert!(tokio::time::Instant::now() >= began + 10 * BEFORE_REST, "it closed before the cut");
    }
}
