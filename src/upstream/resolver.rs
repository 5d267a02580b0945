//! Name resolution over sockets that carry the sidecar's mark.

use std::{
    io,
    net::{IpAddr, SocketAddr},
    time::Duration,
};

use futures_util::future::BoxFuture;
use hickory_resolver::{
    config::{LookupIpStrategy, NameServerConfig, ResolveHosts, ResolverConfig, ResolverOpts},
    net::runtime::{RuntimeProvider, TokioHandle, TokioTime, iocompat::AsyncIoTokioAsStd},
    system_conf::read_system_conf,
};
use socket2::{Domain, Type};
use tokio::net::{TcpSocket, TcpStream, UdpSocket};

pub(super) type Resolver = hickory_resolver::Resolver<Sockets>;

/// The search list of this pod or machine, without final dots.
pub fn search_domains() -> Vec<String> {
    let config = read_system_conf().map(|(config, _)| config.search).unwrap_or_default();
    config.iter().map(|name| name.to_lowercase().to_ascii().trim_end_matches('.').into()).collect()
}

/// Follows /etc/resolv.conf and /etc/hosts, which a pod's author controls.
pub(super) fn system(sockets: Sockets) -> anyhow::Result<Resolver> {
    // With no nameserver, the hosts file still answers.
    let (config, options) = read_system_conf().unwrap_or((ResolverConfig::from_name_servers(vec![]), <_>::default()));
    build(config, options, sockets)
}

/// Follows neither.
pub(super) fn cluster(nameservers: &[IpAddr], search: &[String], sockets: Sockets) -> anyhow::Result<Resolver> {
    let nameservers = nameservers.iter().copied().map(NameServerConfig::udp_and_tcp).collect();
    let search = search.iter().map(|domain| domain.parse()).collect::<Result<_, _>>()?;
    let mut options = ResolverOpts::default();
    options.use_hosts_file = ResolveHosts::Never;
    build(ResolverConfig::from_parts(None, search, nameservers), options, sockets)
}

fn build(config: ResolverConfig, mut options: ResolverOpts, sockets: Sockets) -> anyhow::Result<Resolver> {
    // A name with a dot is tried as it stands first, so that no Service can shadow an outside host.
    options.ndots = 0;
    options.ip_strategy = LookupIpStrategy::Ipv4AndIpv6;
    options.cache_size = 256;
    // A Service that is being created is asked for again soon.
    options.negative_max_ttl = Some(Duration::from_secs(1));
    Ok(Resolver::builder_with_config(config, sockets).with_options(options).build()?)
}

/// Makes every socket that leaves this process.
#[derive(Clone, Default)]
pub(super) struct Sockets {
    pub mark: Option<u32>,
    pub tasks: TokioHandle,
}

impl Sockets {
    pub async fn connect(&self, address: SocketAddr) -> io::Result<TcpStream> {
        let socket = self.open(address, Type::STREAM)?;
        socket.set_tcp_nodelay(true)?;
        // Keeps a silent stream's place in NAT tables, and finds a peer that vanished.
        socket.set_tcp_keepalive(&socket2::TcpKeepalive::new().with_time(Duration::from_secs(60)))?;
        TcpSocket::from_std_stream(socket.into()).connect(address).await
    }

    fn open(&self, address: SocketAddr, kind: Type) -> io::Result<socket2::Socket> {
        let socket = socket2::Socket::new(Domain::for_address(address), kind, None)?;
        socket.set_nonblocking(true)?;
        #[cfg(target_os = "linux")]
        self.mark.map(|mark| socket.set_mark(mark)).transpose()?;
        Ok(socket)
    }
}

impl RuntimeProvider for Sockets {
    type Handle = TokioHandle;
    type Timer = TokioTime;
    type Udp = UdpSocket;
    type Tcp = AsyncIoTokioAsStd<TcpStream>;

    fn create_handle(&self) -> TokioHandle {
        self.tasks.clone()
    }

    fn connect_tcp(
        &self,
        server: SocketAddr,
        _bind: Option<SocketAddr>,
        limit: Option<Duration>,
    ) -> BoxFuture<'static, io::Result<Self::Tcp>> {
        let (sockets, limit) = (self.clone(), limit.unwrap_or(Duration::from_secs(5)));
        Box::pin(async move { tokio::time::timeout(limit, sockets.connect(server)).await?.map(AsyncIoTokioAsStd) })
    }

    fn bind_udp(&self, local: SocketAddr, _server: SocketAddr) -> BoxFuture<'static, io::Result<UdpSocket>> {
        let socket = self.open(local, Type::DGRAM);
        Box::pin(async move {
            let socket = socket?;
            socket.bind(&local.into())?;
            UdpSocket::from_std(socket.into())
        })
    }
}
