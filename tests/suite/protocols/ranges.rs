//! Ranges of an answer to a call that carries a credential.

use super::*;

const PADDING: usize = 300;

/// A file that reflects the request's credential, served by any range that it can make out.
async fn reflect(request: Request<Bytes>) -> Response {
    let header = |name| request.headers().get(name).map(|value| value.to_str().unwrap());
    let file = file(header("authorization").unwrap());
    let Some(range) = header("x-ms-range").or(header("range")) else { return Response::new(file.into()) };
    let (first, last) = range.split(['=', ',']).nth(1).unwrap().trim().split_once('-').unwrap();
    let (first, last) = match (first.parse::<usize>(), last.parse::<usize>()) {
        (Ok(first), last) => (first, last.unwrap_or(usize::MAX).min(file.len() - 1)),
        (Err(_), count) => (file.len().saturating_sub(count.unwrap()), file.len() - 1),
    };
    if first > last {
        return Response::builder().status(416).body(Body::empty()).unwrap();
    }
    let last = header("most").map_or(last, |most| last.min(first + most.parse::<usize>().unwrap()));
    let claim = header("claim").map_or_else(|| format!("bytes {first}-{last}/{}", file.len()), String::from);
    let answer = Response::builder().status(206).header("content-range", claim);
    let pieces = file.as_bytes()[first..=last].chunks(7).map(|piece| std::io::Result::Ok(piece.to_vec()));
    let body = Body::from_stream(futures_util::stream::iter(Vec::from_iter(pieces)));
    answer.header("x-amz-checksum-crc32", "of all that was sent").body(body).unwrap()
}

fn file(authorization: &str) -> String {
    let padding = String::from_iter(('A'..='Z').cycle().take(PADDING));
    format!("{padding}{authorization}{padding}")
}

fn masked() -> String {
    file(&format!("Bearer {}", "*".repeat(SECRET.len())))
}

fn start() -> (Upstream, Proxy) {
    let api = Upstream::https(&[HOST]).serve(reflect);
    let changes = json!({"credential": "api", "methods": ["GET", "POST"], "class": "read"});
    let rates = json!({"read": {"requests": 1000, "per": "1s"}});
    let proxy = Proxy::start(json!({"rules": [rule("files", api.port(), changes)], "rates": rates}), &[&api]);
    (api, proxy)
}

fn asking(name: &str, range: &str) -> Request<Body> {
    Request::get("/").header(name, range).body(Body::empty()).unwrap()
}

#[tokio::test(flavor = "multi_thread")]
async fn a_file_fetched_in_pieces_is_whole_but_for_the_secret() {
    let ((api, proxy), masked) = (start(), masked());
    for (version, name, size) in [("http/1.1", "range", 5), ("h2", "x-ms-range", 11), ("h2", "range", 310)] {
        let (mut client, mut joined) = (proxy.https(HOST, api.port(), version).await, String::new());
        for first in (0..masked.len()).step_by(size) {
            let answer = client.send(asking(name, &format!("bytes={first}-{}", first + size - 1))).await;
            let range = format!("bytes {first}-{}/{}", (first + size).min(masked.len()) - 1, masked.len());
            assert_eq!((answer.status().as_u16(), answer.headers()["content-range"].to_str().unwrap()), (206, &*range));
            assert_eq!(answer.headers().get("x-amz-checksum-crc32"), None);
            joined += &text(answer).await;
        }
        assert_eq!(joined, masked);
    }
    assert!(api.connections() < 10, "an answer that is trimmed is still read to its end");
}

#[tokio::test(flavor = "multi_thread")]
async fn each_form_of_range_gets_its_bytes_or_a_refusal() {
    let ((api, proxy), masked) = (start(), masked());
    let (mut client, inside, length) = (proxy.https(HOST, api.port(), "http/1.1").await, PADDING + 10, masked.len());
    for (range, status, expected) in [
        (format!("bytes={inside}-"), 206, &masked[inside..]),
        (format!("bytes=-{inside}"), 206, &masked[length - inside..]),
        (format!("bytes=0-{}", u64::MAX), 206, &masked),
        (format!("bytes={length}-"), 416, ""),
        (format!("bytes={inside}-{inside},0-1"), 200, &masked),
        (format!("Bytes= {inside}-{inside}"), 400, "INVALID_REQUEST"),
        (format!("items={inside}-{inside}"), 400, "INVALID_REQUEST"),
    ] {
        let answer = client.send(asking("range", &range)).await;
        assert_eq!((answer.status().as_u16(), &*outcome(answer).await), (status, expected), "{range}");
    }
    let posted = Request::post("/").header("range", format!("bytes={inside}-{inside}")).body(Body::empty());
    assert_eq!(outcome(client.send(posted.unwrap()).await).await, "INVALID_REQUEST");

    let mut backwards = asking("range", &format!("bytes={inside}-{inside}"));
    backwards.headers_mut().insert("claim", "bytes 7-6/2".parse().unwrap());
    assert_eq!(outcome(client.send(backwards).await).await, "INVALID_REQUEST");

    // A server may send less than it was asked for, and so end inside the secret.
    let mut capped = asking("range", "bytes=0-");
    capped.headers_mut().insert("most", (inside + 5).into());
    let shown = text(client.send(capped).await).await;
    assert!(!shown.is_empty() && masked.starts_with(&shown), "{shown}");
}

#[tokio::test(flavor = "multi_thread")]
async fn azure_is_not_asked_for_the_checksum_of_a_widened_range() {
    let (api, proxy) = start();
    let mut client = proxy.https(HOST, api.port(), "http/1.1").await;
    for checksum in ["x-ms-range-get-content-md5", "x-ms-range-get-content-crc64"] {
        let mut request = asking("x-ms-range", "bytes=0-4");
        request.headers_mut().insert(checksum, "true".parse().unwrap());
        assert_eq!(outcome(client.send(request).await).await, "ABCDE");
        let received = api.requests().pop().unwrap();
        assert!(
            received.headers["x-ms-range"] != "bytes=0-4" && !received.headers.contains_key(checksum),
            "{received:?}"
        );
    }
}
