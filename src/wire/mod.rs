//! What crosses between the engine and its host. Each type and effect is declared once, with the macros here, and
//! js/protocol.ts is generated from those declarations.

mod macros;
mod packet;
mod shape;
mod values;

pub(crate) use macros::{choice, effects, record};
pub use packet::{Packet, Text, to_utf8};
pub use shape::{Declaration, Field, Group, Performer, Shape};
pub use values::{ErrorId, Json, Units};

/// A type that the host has a counterpart of.
pub trait Typed {
    fn shape() -> Shape;

    /// Whether JSON leaves it out.
    fn is_absent(&self) -> bool {
        false
    }
}

/// A type that crosses as numbers and texts, which is several times faster than as [`Json`].
pub trait Wire: Typed {
    fn put(self, packet: &mut Packet);
    fn take(packet: &mut Packet) -> Self;
}

/// Something for the host to do.
pub trait Effect: Wire {
    const ID: u32;
    type Answer: Wire;
}

/// An effect's number is a hash of its name (FNV-1a), so that no list has to assign it. The generator checks for
/// collisions.
pub const fn effect_id(name: &str) -> u32 {
    let (mut hash, mut at) = (0x811c_9dc5_u32, 0);
    while at < name.len() {
        hash = (hash ^ name.as_bytes()[at] as u32).wrapping_mul(0x0100_0193);
        at += 1;
    }
    hash >> 8
}
