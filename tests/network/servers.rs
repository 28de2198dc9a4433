//! Small servers, each a few threads of the test.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};
use std::thread;

use tokio_rustls::rustls::{ServerConfig, ServerConnection, StreamOwned};

/// Stops listening on drop.
pub struct Server {
    listener: TcpListener,
    connections: Arc<AtomicUsize>,
    requests: Arc<Mutex<Vec<Request>>>,
}

#[derive(Clone, Debug)]
pub struct Request {
    /// The request line and the headers, as they came.
    pub head: String,
    pub body: Vec<u8>,
}

impl Server {
    /// Gives each connection to `serve`, on a thread of its own.
    pub fn tcp(
        listener: TcpListener,
        serve: impl Fn(TcpStream) -> io::Result<()> + Send + Sync + 'static,
    ) -> Self {
        let (accepting, serve) = (listener.try_clone().unwrap(), Arc::new(serve));
        let server = Self { listener, connections: Arc::default(), requests: Arc::default() };
        let connections = server.connections.clone();
        thread::spawn(move || {
            while let Ok((stream, _)) = accepting.accept() {
                connections.fetch_add(1, Ordering::SeqCst);
                let serve = serve.clone();
                thread::spawn(move || serve(stream));
            }
        });
        server
    }

    /// HTTP/1.1, over TLS if `tls` is given. `answer` writes a whole reply, as [`Self::reply`] does.
    pub fn http(
        listener: TcpListener,
        tls: Option<Arc<ServerConfig>>,
        answer: impl Fn(&Request, &mut dyn Write) -> io::Result<()> + Send + Sync + 'static,
    ) -> Self {
        trait Stream: Read + Write {}
        impl<T: Read + Write> Stream for T {}

        let requests: Arc<Mutex<Vec<Request>>> = Arc::default();
        let seen = requests.clone();
        let mut server = Self::tcp(listener, move |stream| {
            let mut stream: BufReader<Box<dyn Stream>> = BufReader::new(match &tls {
                Some(tls) => Box::new(StreamOwned::new(ServerConnection::new(tls.clone()).unwrap(), stream)),
                None => Box::new(stream),
            });
            loop {
                let request = Request::read(&mut stream)?;
                seen.lock().unwrap().push(request.clone());
                answer(&request, stream.get_mut())?;
                stream.get_mut().flush()?;
            }
        });
        server.requests = requests;
        server
    }

    /// Answers every request with `text`.
    pub fn saying(listener: TcpListener, tls: Option<Arc<ServerConfig>>, text: &'static str) -> Self {
        Self::http(listener, tls, move |_, client| Self::reply(client, "200 OK", text))
    }

    /// More headers can follow `status`, each after a `\r\n`.
    pub fn reply(client: &mut dyn Write, status: &str, body: &str) -> io::Result<()> {
        client.write_all(
            format!("HTTP/1.1 {status}\r\nContent-Length: {}\r\n\r\n{body}", body.len()).as_bytes(),
        )
    }

    pub fn connections(&self) -> usize {
        self.connections.load(Ordering::SeqCst)
    }

    pub fn requests(&self) -> Vec<Request> {
        self.requests.lock().unwrap().clone()
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        let _ = rustix::net::shutdown(&self.listener, rustix::net::Shutdown::Read);
    }
}

impl Request {
    pub fn read(input: &mut impl BufRead) -> io::Result<Self> {
        let mut request = Self { head: String::new(), body: Vec::new() };
        while !request.head.ends_with("\r\n\r\n") {
            request.head += &line(input)?;
        }
        if let Some(length) = request.header("content-length") {
            input.take(length.parse().unwrap()).read_to_end(&mut request.body)?;
        }
        let mut more = request.header("transfer-encoding").is_some();
        while more {
            let length = u64::from_str_radix(line(input)?.trim(), 16).unwrap();
            more = input.take(length).read_to_end(&mut request.body)? > 0;
            line(input)?;
        }
        Ok(request)
    }

    pub fn path(&self) -> &str {
        self.head.split(' ').nth(1).unwrap()
    }

    pub fn header(&self, name: &str) -> Option<&str> {
        let mut headers = self.head.lines().filter_map(|line| line.split_once(": "));
        headers.find(|(found, _)| found.eq_ignore_ascii_case(name)).map(|(_, value)| value)
    }
}

fn line(input: &mut impl BufRead) -> io::Result<String> {
    let mut line = String::new();
    if input.read_line(&mut line)? == 0 { Err(io::ErrorKind::UnexpectedEof.into()) } else { Ok(line) }
}
