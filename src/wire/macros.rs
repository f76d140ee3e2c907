//! Declares records, choices and effects.

/// A struct that the host knows as an interface with the same fields in camel case. It can cross as JSON, and as
/// numbers and texts if all its fields can.
macro_rules! record {
    ($(
        $(#[doc = $doc:literal])* $(#[derive($($derive:path),*)])?
        $vis:vis struct $name:ident { $($(#[doc = $field_doc:literal])* $field:ident: $type:ty),* $(,)? }
    )*) => {$(
        $(#[doc = $doc])* $(#[derive($($derive),*)])?
        #[derive(Clone, Debug, Default, PartialEq, serde::Serialize, serde::Deserialize)]
        #[serde(default, rename_all = "camelCase")]
        $vis struct $name {$(
            $(#[doc = $field_doc])*
            #[serde(skip_serializing_if = "crate::wire::Typed::is_absent")]
            pub $field: $type,
        )*}

        crate::wire::record!(@cross $name [$($doc)*] $($field [$($field_doc)*] $type,)*);
    )*};

    (@cross $name:ident [$($doc:literal)*] $($field:ident [$($field_doc:literal)*] $type:ty,)*) => {
        impl crate::wire::Typed for $name {
            fn shape() -> crate::wire::Shape {
                let fields = vec![$(crate::wire::Field {
                    name: stringify!($field),
                    doc: concat!($($field_doc),*),
                    shape: <$type as crate::wire::Typed>::shape(),
                }),*];
                crate::wire::Shape::Record { name: stringify!($name), doc: concat!($($doc),*), fields }
            }
        }

        // With a lifetime in it, a bound that does not hold leaves the trait out instead of being an error.
        impl crate::wire::Wire for $name where $(for<'a> $type: crate::wire::Wire),* {
            fn put(self, _packet: &mut crate::wire::Packet) {
                $(crate::wire::Wire::put(self.$field, _packet);)*
            }

            fn take(_packet: &mut crate::wire::Packet) -> Self {
                Self { $($field: _packet.take()),* }
            }
        }
    };
}

/// An enum that the host knows as a union of strings. The first variant is the default.
macro_rules! choice {
    ($(
        $(#[doc = $doc:literal])*
        $vis:vis enum $name:ident { $($(#[doc = $variant_doc:literal])* $variant:ident = $word:literal),+ $(,)? }
    )*) => {$(
        $(#[doc = $doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
        $vis enum $name {$($(#[doc = $variant_doc])* #[serde(rename = $word)] $variant),+}

        impl $name {
            pub const ALL: &[Self] = &[$(Self::$variant),+];

            pub fn name(self) -> &'static str {
                [$($word),+][self as usize]
            }
        }

        impl Default for $name {
            fn default() -> Self {
                Self::ALL[0]
            }
        }

        impl crate::wire::Typed for $name {
            fn shape() -> crate::wire::Shape {
                let variants = Self::ALL.iter().map(|variant| variant.name().to_owned()).collect();
                crate::wire::Shape::Choice { name: stringify!($name), variants }
            }
        }

        impl crate::wire::Wire for $name {
            fn put(self, packet: &mut crate::wire::Packet) {
                crate::wire::Wire::put(self as usize, packet);
            }

            fn take(packet: &mut crate::wire::Packet) -> Self {
                Self::ALL[packet.take::<usize>()]
            }
        }
    )*};
}

/// A [`Group`](super::Group) of effects. Each becomes a struct here, and a method that takes its fields in the host.
///
/// ```text
/// effects! {
///     const EFFECTS: RetryEffects by Builtin {
///         ShouldRetry { error: ErrorId } -> bool;
///     }
/// }
/// ```
macro_rules! effects {
    ($(
        $(#[doc = $group_doc:literal])*
        $vis:vis const $constant:ident: $group:ident by $performer:ident {$(
            $(#[doc = $doc:literal])*
            $name:ident { $($field:ident: $type:ty),* $(,)? } -> $answer:ty;
        )*}
    )*) => {$(
        $(#[doc = $group_doc])*
        $vis const $constant: crate::wire::Group = crate::wire::Group {
            name: stringify!($group),
            performer: crate::wire::Performer::$performer,
            effects: || vec![$(crate::wire::Declaration {
                id: <$name as crate::wire::Effect>::ID,
                effect: <$name as crate::wire::Typed>::shape(),
                answer: <$answer as crate::wire::Typed>::shape(),
            }),*],
        };

        $(
            $(#[doc = $doc])*
            pub struct $name { $(pub $field: $type),* }

            crate::wire::record!(@cross $name [$($doc)*] $($field [] $type,)*);

            impl crate::wire::Effect for $name {
                const ID: u32 = crate::wire::effect_id(stringify!($name));
                type Answer = $answer;
            }
        )*
    )*};
}

pub(crate) use {choice, effects, record};
