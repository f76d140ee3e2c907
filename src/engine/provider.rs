//! Who answers an attempt.

use crate::prices::Model;
use crate::store::Key;
use crate::wire::record;

/// Names a provider to the host, within one call: [`OWN_PROVIDER`], then the plan's alternatives, then those that the
/// user's layers bring.
pub type ProviderId = u32;

/// The provider that the call was made to.
pub const OWN_PROVIDER: ProviderId = 0;

record! {
    /// A provider as policies know it.
    pub struct Provider {
        /// Names the endpoint and model: `id:` and the provider's `id`, or a name for the object.
        route: String,
        /// Names the key or account. It is never the key itself.
        credential: Option<String>,
        id: Option<String>,
        model: Option<String>,
        name: String,
        url: Option<String>,
        /// Whether it is an embedding model.
        embeds: Option<bool>,
    }
}

impl Provider {
    /// What a pause, a queue and a circuit belong to: one endpoint, model and credential.
    pub fn identity(&self) -> Key {
        Key::of(&[b"provider", self.route.as_bytes(), self.credential.as_deref().unwrap_or("").as_bytes()])
    }

    /// What prices go by. `answered` is the model that its reply names.
    pub fn as_model<'a>(&'a self, answered: Option<&'a str>) -> Model<'a> {
        let (provider_id, url, requested) = (self.id.as_deref(), self.url.as_deref(), self.model.as_deref());
        Model {
            provider_id,
            provider_name: Some(&self.name),
            url,
            requested,
            answered,
            embeds: self.embeds == Some(true),
        }
    }

    /// Its `id`, `model` and `name`, most specific first.
    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.id.iter().chain(&self.model).chain([&self.name]).map(String::as_str)
    }
}
