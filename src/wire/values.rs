//! How the plain types cross.

use std::marker::PhantomData;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::{Packet, Shape, Text, Typed, Wire};

/// Names a value that was thrown. The host keeps the value, and gives the same value the same id within a call.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct ErrorId(pub u32);

/// Text as UTF-16, because JavaScript text need not be valid Unicode, and two such texts must not become one key.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Units(pub Vec<u16>);

/// A `T` that crosses as JSON, for lists and large records off the hot path.
#[derive(Clone, Debug, PartialEq)]
pub struct Json<T>(String, PhantomData<T>);

impl<T> Json<T> {
    /// `value` has the form of a `T`.
    pub fn of(value: &impl Serialize) -> Self {
        Self(serde_json::to_string(value).expect("the engine's types serialise"), PhantomData)
    }

    /// What does not have the form of a `U` is read as its default.
    pub fn read<U: DeserializeOwned + Default>(&self) -> U {
        serde_json::from_str(&self.0).unwrap_or_default()
    }
}

macro_rules! plain {
    ($($type:ty: $shape:expr, |$value:pat_param, $packet:pat_param| $put:expr, $take:expr;)*) => {$(
        impl Typed for $type {
            fn shape() -> Shape {
                $shape
            }
        }

        impl Wire for $type {
            fn put(self, $packet: &mut Packet) {
                let $value = self;
                $put
            }

            fn take($packet: &mut Packet) -> Self {
                $take
            }
        }
    )*};
}

/// Counts come from providers and users. Capped at this, which is far beyond any time too, they cannot overflow a sum.
const MAX_COUNT: u64 = 1 << 48;

plain! {
    (): Shape::Nothing, |(), _| {}, {};
    bool: Shape::Flag, |flag, packet| packet.put_number(flag.into()), packet.take_number() != 0.0;
    f64: Shape::Number, |number, packet| packet.put_number(number), packet.take_number();
    u32: Shape::Number, |count, packet| packet.put_number(count.into()), packet.take_number() as u32;
    u64: Shape::Number, |count, packet| packet.put_number(count as f64), (packet.take_number() as u64).min(MAX_COUNT);
    usize: Shape::Number, |count, packet| packet.put_number(count as f64), packet.take_number() as usize;
    ErrorId: Shape::Error, |ErrorId(id), packet| id.put(packet), ErrorId(packet.take());
    String: Shape::Text, |text, packet| packet.texts.push_back(Text::Utf8(text)), packet.take_text().into_string();
    Units: Shape::Text, |Units(units), packet| packet.texts.push_back(Text::Utf16(units)), Units(packet.take_text().into_units());
}

impl Typed for serde_json::Value {
    fn shape() -> Shape {
        Shape::Unknown
    }
}

impl<T: Typed> Typed for Vec<T> {
    fn shape() -> Shape {
        Shape::List(T::shape().into())
    }
}

impl<T: Typed> Typed for Option<T> {
    fn shape() -> Shape {
        Shape::Optional(T::shape().into())
    }

    fn is_absent(&self) -> bool {
        self.is_none()
    }
}

impl<T: Wire> Wire for Option<T> {
    fn put(self, packet: &mut Packet) {
        self.is_some().put(packet);
        if let Some(value) = self {
            value.put(packet);
        }
    }

    fn take(packet: &mut Packet) -> Self {
        packet.take::<bool>().then(|| packet.take())
    }
}

impl<T: Typed> Typed for Json<T> {
    fn shape() -> Shape {
        Shape::Json(T::shape().into())
    }
}

impl<T: Typed> Wire for Json<T> {
    fn put(self, packet: &mut Packet) {
        self.0.put(packet);
    }

    fn take(packet: &mut Packet) -> Self {
        Self(packet.take(), PhantomData)
    }
}
