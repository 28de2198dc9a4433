//! A resolver that gives every name an address of its own, and asks nobody.

use std::collections::HashMap;
use std::io;
use std::net::{Ipv4Addr, UdpSocket};
use std::os::fd::{AsFd, BorrowedFd};
use std::sync::{Arc, Mutex};

use hickory_proto::op::{Message, MessageType, ResponseCode};
use hickory_proto::rr::{RData, Record, RecordType};

use super::RANGE_START;

/// An address is never reused, since a program may remember it for ever.
const MAX_NAMES: usize = 65_000;
const FIRST_ADDRESS: u32 = RANGE_START.to_bits() + 256;
const TTL_SECONDS: u32 = 3600;
/// Lets the keeper's other work in between, however fast queries come.
const QUERIES_PER_TURN: usize = 32;

#[derive(Default)]
pub struct Names(Mutex<Table>);

#[derive(Default)]
struct Table {
    names: Vec<Arc<str>>,
    indexes: HashMap<Arc<str>, u32>,
}

impl Names {
    pub fn name_of(&self, address: Ipv4Addr) -> Option<Arc<str>> {
        self.0.lock().unwrap().names.get(address.to_bits().checked_sub(FIRST_ADDRESS)? as usize).cloned()
    }

    fn address_of(&self, name: &str) -> Option<Ipv4Addr> {
        if name == "localhost" || name.ends_with(".localhost") {
            return Some(Ipv4Addr::LOCALHOST);
        }
        let Table { names, indexes } = &mut *self.0.lock().unwrap();
        if !indexes.contains_key(name) && names.len() < MAX_NAMES {
            let name = Arc::<str>::from(name);
            indexes.insert(name.clone(), names.len() as u32);
            names.push(name);
        }
        indexes.get(name).map(|index| (FIRST_ADDRESS + index).into())
    }

    fn answer(&self, packet: &[u8]) -> Option<Vec<u8>> {
        let request = Message::from_vec(packet).ok()?;
        let ([query], MessageType::Query) = (&request.queries[..], request.metadata.message_type) else {
            return None;
        };
        let mut response = Message::response(request.metadata.id, request.metadata.op_code);
        response.metadata.recursion_desired = request.metadata.recursion_desired;
        response.metadata.recursion_available = true;
        response.add_query(query.clone());

        let is_plain =
            |label: &[u8]| label.iter().all(|byte| byte.is_ascii_alphanumeric() || b"-_".contains(byte));
        let labels: Vec<&[u8]> = query.name.iter().collect();
        let name = String::from_utf8_lossy(&labels.join(&b'.')).to_ascii_lowercase();
        // A name made of digits would pass for an address once the gate hands it on.
        if labels.is_empty() || !labels.into_iter().all(is_plain) || name.parse::<Ipv4Addr>().is_ok() {
            response.metadata.response_code = ResponseCode::NXDomain;
        } else if query.query_type == RecordType::A {
            match self.address_of(&name) {
                Some(address) => {
                    response.add_answer(Record::from_rdata(
                        query.name.clone(),
                        TTL_SECONDS,
                        RData::A(address.into()),
                    ));
                }
                None => response.metadata.response_code = ResponseCode::Refused,
            }
        }
        response.to_vec().ok()
    }
}

pub struct Resolver {
    socket: UdpSocket,
    pub names: Arc<Names>,
}

impl Resolver {
    pub fn bind() -> io::Result<Self> {
        let socket = UdpSocket::bind((Ipv4Addr::new(127, 0, 0, 53), 53))?;
        socket.set_nonblocking(true)?;
        Ok(Self { socket, names: Arc::default() })
    }

    pub fn serve_waiting(&self) {
        let mut packet = [0; 1500];
        for _ in 0..QUERIES_PER_TURN {
            let Ok((length, sender)) = self.socket.recv_from(&mut packet) else { return };
            if let Some(response) = self.names.answer(&packet[..length]) {
                let _ = self.socket.send_to(&response, sender);
            }
        }
    }
}

impl AsFd for Resolver {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.socket.as_fd()
    }
}

#[cfg(test)]
mod tests {
    use hickory_proto::op::Query;
    use hickory_proto::rr::Name;
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn query(name: &str) -> Vec<u8> {
        Message::query()
            .add_query(Query::query(Name::from_ascii(name).unwrap(), RecordType::A))
            .to_vec()
            .unwrap()
    }

    #[test]
    fn a_name_keeps_its_address_up_to_the_limit() {
        let names = Names::default();
        let ask = |name: &str| Message::from_vec(&names.answer(&query(name)).unwrap()).unwrap();
        let RData::A(address) = ask("API.example.").answers[0].data else { panic!("not an address") };
        assert_eq!(names.name_of(address.0).as_deref(), Some("api.example"));
        assert_eq!(ask("10.0.0.1.").metadata.response_code, ResponseCode::NXDomain);

        (0..MAX_NAMES).for_each(|n| _ = names.address_of(&format!("n{n}")));
        assert_eq!(ask("late.example.").metadata.response_code, ResponseCode::Refused);
        assert_eq!(ask("api.example.").answers[0].data, RData::A(address));
    }

    proptest! {
        #![proptest_config(ProptestConfig { cases: 4000, rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn a_damaged_query_registers_only_plain_names(edits in prop::collection::vec((0..29usize, any::<u8>()), 1..4)) {
            let (names, mut packet) = (Names::default(), query("api.example."));
            edits.into_iter().for_each(|(index, byte)| packet[index] = byte);
            names.answer(&packet);
            let name = names.name_of(FIRST_ADDRESS.into()).unwrap_or_default();
            prop_assert!(name.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'-' | b'_' | b'.')));
        }
    }
}
