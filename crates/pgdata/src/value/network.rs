//! `inet` and `cidr`: a byte for the family, one for the length of the prefix, and the address.

use std::io::{Cursor, Write};
use std::net::{IpAddr, Ipv4Addr};

use super::Type;
use super::pen::Slot;
use crate::format::Malformed;

const IPV4: u8 = 2;
const IPV6: u8 = 3;

fn parse(bytes: &[u8]) -> Result<(IpAddr, u8), Malformed> {
    let (address, prefix) = match *bytes {
        [IPV4, prefix @ ..=32, ref rest @ ..] => (rest.as_array::<4>().map(|&a| a.into()), prefix),
        [IPV6, prefix @ ..=128, ref rest @ ..] => {
            (rest.as_array::<16>().map(|&a| a.into()), prefix)
        }
        _ => (None, 0),
    };
    Ok((address.ok_or(Malformed("a network address is damaged"))?, prefix))
}

fn bits(address: IpAddr) -> u8 {
    if address.is_ipv4() { 32 } else { 128 }
}

pub(super) fn write(slot: &mut Slot, bytes: &[u8], ty: Type) -> Result<usize, Malformed> {
    let (address, prefix) = parse(bytes)?;
    let mut out = Cursor::new(&mut slot[..]);
    let mut written = match address {
        // After exactly six groups of zeros, the rest is written as an IPv4 address.
        IpAddr::V6(address) if (1 << 16..1 << 32).contains(&address.to_bits()) => {
            write!(out, "::{}", Ipv4Addr::from_bits(address.to_bits() as u32))
        }
        _ => write!(out, "{address}"),
    };
    if ty == Type::Cidr || prefix != bits(address) {
        written = written.and_then(|()| write!(out, "/{prefix}"));
    }
    written.expect("a slot holds any address");
    Ok(out.position() as usize)
}

/// Bytes that sort as the value does: by family, network, length of the prefix, and address.
pub(super) fn sort_key(bytes: &[u8]) -> Result<[u8; 34], Malformed> {
    let (address, prefix) = parse(bytes)?;
    let whole = match address {
        IpAddr::V4(address) => u128::from(address.to_bits()) << 96,
        IpAddr::V6(address) => address.to_bits(),
    };
    let network = whole & !u128::MAX.unbounded_shr(prefix.into());
    let mut key = [bits(address); 34];
    key[1..17].copy_from_slice(&network.to_be_bytes());
    key[17] = prefix;
    key[18..].copy_from_slice(&whole.to_be_bytes());
    Ok(key)
}

/// The stored form of a whole address, with or without `/PREFIX`.
pub(super) fn parse_literal(text: &str) -> Option<Vec<u8>> {
    let (address, prefix) = text.split_once('/').map_or((text, None), |(a, p)| (a, Some(p)));
    let address: IpAddr = address.parse().ok()?;
    let prefix = prefix.map_or(Some(bits(address)), |prefix| prefix.parse().ok())?;
    let stored = match address {
        IpAddr::V4(address) => [&[IPV4, prefix][..], &address.octets()].concat(),
        IpAddr::V6(address) => [&[IPV6, prefix][..], &address.octets()].concat(),
    };
    (prefix <= bits(address)).then_some(stored)
}
