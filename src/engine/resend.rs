//! A provider that has mended what a vendor refused sends the request again. That request passes the gates like any.

use async_trait::async_trait;

use super::effects::TakeResend;
use super::{Call, Failure, ModelPolicy, ModelStage, Next, Origin, Outcome, Position};

pub(super) struct Resend;

#[async_trait(?Send)]
impl ModelPolicy for Resend {
    fn stage(&self) -> ModelStage {
        ModelStage::Resend
    }

    async fn around(&self, call: &Call, _: Position, next: Next<'_>) -> Outcome {
        loop {
            let outcome = next.run(call).await;
            let is_refusal = matches!(outcome, Err(Failure { origin: Origin::Provider, delivered: false, .. }));
            if !is_refusal || call.host.is_aborted() || !call.host.perform(TakeResend {}).await.unwrap_or(false) {
                return outcome;
            }
        }
    }
}
