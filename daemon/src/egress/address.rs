//! Addresses that no name may lead to, because they reach this machine or its link.

use std::io;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use rustix::net::{AddressFamily, RecvFlags, SendFlags, SocketFlags, SocketType};

/// Cloud metadata services that lie outside the link-local ranges: Alibaba, Azure, Oracle, AWS, Google.
const METADATA: [IpAddr; 5] = [
    IpAddr::V4(Ipv4Addr::new(100, 100, 100, 200)),
    IpAddr::V4(Ipv4Addr::new(168, 63, 129, 16)),
    IpAddr::V4(Ipv4Addr::new(192, 0, 0, 192)),
    IpAddr::V6(Ipv6Addr::new(0xfd00, 0xec2, 0, 0, 0, 0, 0, 0x254)),
    IpAddr::V6(Ipv6Addr::new(0xfd20, 0xce, 0, 0, 0, 0, 0, 0x254)),
];

/// What `address` is, if a session may reach it only where the user has listed it.
pub fn reserved(address: IpAddr) -> Option<&'static str> {
    let mut meanings = [Some(address), carried(address)].into_iter().flatten();
    meanings.find_map(|address| {
        by_range(address).or_else(|| match is_own(address) {
            Ok(own) => own.then_some("an address of this machine"),
            Err(_) => Some("an address that could not be checked against this machine's own"),
        })
    })
}

fn by_range(address: IpAddr) -> Option<&'static str> {
    match address {
        _ if address.is_loopback() || address.is_unspecified() => Some("a loopback address"),
        IpAddr::V4(v4) if v4.is_link_local() => Some("a link-local address"),
        IpAddr::V6(v6) if v6.is_unicast_link_local() => Some("a link-local address"),
        IpAddr::V4(v4) if v4.octets()[0] == 0 || v4.is_broadcast() => Some("no host's address"),
        _ if address.is_multicast() => Some("no host's address"),
        _ => METADATA.contains(&address).then_some("a cloud's metadata address"),
    }
}

/// The IPv4 address that a mapped, compatible, translated, NAT64 or 6to4 address stands for.
fn carried(address: IpAddr) -> Option<IpAddr> {
    let IpAddr::V6(v6) = address else { return None };
    let (high, low) = match v6.segments() {
        [0, 0, 0, 0, 0, 0 | 0xffff, high, low]
        | [0, 0, 0, 0, 0xffff, 0, high, low]
        | [0x64, 0xff9b, 0 | 1, _, 0, 0, high, low]
        | [0x2002, high, low, ..] => (high, low),
        _ => return None,
    };
    Some(Ipv4Addr::from(u32::from(high) << 16 | u32::from(low)).into())
}

/// Asks the kernel how it would route to `address` (rtnetlink(7)). Nothing is sent there.
///
/// Unlike a list of interfaces, this knows of ranges that are routed locally as a whole.
fn is_own(address: IpAddr) -> io::Result<bool> {
    const RTM_NEWROUTE: u16 = 24;
    const RTM_GETROUTE: u16 = 26;
    const NLM_F_REQUEST: u16 = 1;
    const RTA_DST: u16 = 1;
    const RTN_UNICAST: u8 = 1;
    const HEADER: usize = 16;
    const ROUTE: usize = 12;

    let (family, octets) = match address {
        IpAddr::V4(v4) => (AddressFamily::INET, v4.octets().to_vec()),
        IpAddr::V6(v6) => (AddressFamily::INET6, v6.octets().to_vec()),
    };
    let attribute = 4 + octets.len();
    let request: [&[u8]; 9] = [
        &((HEADER + ROUTE + attribute) as u32).to_ne_bytes(),
        &RTM_GETROUTE.to_ne_bytes(),
        &NLM_F_REQUEST.to_ne_bytes(),
        &[0; HEADER - 8],
        &[family.as_raw() as u8, 8 * octets.len() as u8],
        &[0; ROUTE - 2],
        &(attribute as u16).to_ne_bytes(),
        &RTA_DST.to_ne_bytes(),
        &octets,
    ];
    // The kernel has answered by the time that `send` returns.
    let flags = SocketFlags::CLOEXEC | SocketFlags::NONBLOCK;
    let socket = rustix::net::socket_with(AddressFamily::NETLINK, SocketType::RAW, flags, None)?;
    rustix::net::send(&socket, &request.concat(), SendFlags::empty())?;
    let mut reply = [0; HEADER + ROUTE];
    rustix::net::recv(&socket, &mut reply, RecvFlags::empty())?;
    // Any other reply says that there is no route, which an address of our own always has.
    let (is_route, route_type) = (reply[4..6] == RTM_NEWROUTE.to_ne_bytes(), reply[HEADER + 7]);
    Ok(is_route && route_type != RTN_UNICAST)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_spelling_of_a_reserved_range_is_known() {
        for (address, expected) in [
            ("127.9.9.9", "loopback"),
            ("0.0.0.0", "loopback"),
            ("::", "loopback"),
            ("::1", "loopback"),
            ("::ffff:127.0.0.1", "loopback"),
            ("::127.0.0.1", "loopback"),
            ("::ffff:0:127.0.0.1", "loopback"),
            ("2002:7f00:1::", "loopback"),
            ("169.254.7.7", "link-local"),
            ("::ffff:169.254.7.7", "link-local"),
            ("64:ff9b::169.254.7.7", "link-local"),
            ("64:ff9b:1::169.254.7.7", "link-local"),
            ("fe80::1", "link-local"),
            ("febf::1", "link-local"),
            ("0.1.2.3", "no host"),
            ("224.0.0.1", "no host"),
            ("ff02::1", "no host"),
            ("255.255.255.255", "no host"),
            ("fd00:ec2::254", "metadata"),
            ("::ffff:100.100.100.200", "metadata"),
            ("10.1.2.3", "ordinary"),
            ("192.0.2.7", "ordinary"),
            ("64:ff9b::192.0.2.7", "ordinary"),
            ("2001:db8::7f00:1", "ordinary"),
        ] {
            let address = address.parse().unwrap();
            let kind = by_range(address).or_else(|| by_range(carried(address)?)).unwrap_or("ordinary");
            assert!(kind.contains(expected), "{address} is {kind}");
        }
    }

    #[test]
    fn the_kernel_knows_its_own_addresses() {
        assert!(is_own(Ipv4Addr::new(127, 0, 0, 7).into()).unwrap());
    }
}
