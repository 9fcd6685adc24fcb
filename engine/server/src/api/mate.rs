//! The handlers for the mate, and for its suggestions and proposals.

use std::path::PathBuf;

use qd_api::Operation;
use qd_api::mate::{
    AddProposal, AddSuggestion, ClearConversation, CompactConversation, ConfirmProposal, DeclineProposal,
    DismissSuggestion, GetMate, GetMateTranscript, InterruptMate, MateView, ResumeMate, SendMessage,
    SendSuggestion, UploadFile,
};
use qd_core::mate::Command;
use qd_core::transcript::TranscriptPage;
use qd_runtime::Result;

use crate::extract::Call;
use crate::routes::Routes;

pub(super) fn add_routes(routes: Routes) -> Routes {
    routes
        .mount(get_mate)
        .mount(get_transcript)
        .mount(upload_file)
        .mount(dismiss_suggestion)
        .mount(send_command::<SendMessage>)
        .mount(send_command::<InterruptMate>)
        .mount(send_command::<ResumeMate>)
        .mount(send_command::<CompactConversation>)
        .mount(send_command::<ClearConversation>)
        .mount(send_command::<AddSuggestion>)
        .mount(send_command::<SendSuggestion>)
        .mount(send_command::<AddProposal>)
        .mount(send_command::<ConfirmProposal>)
        .mount(send_command::<DeclineProposal>)
}

async fn get_mate(call: Call<GetMate>) -> Result<MateView> {
    call.app.engine.mate.get_mate_view()
}

async fn get_transcript(call: Call<GetMateTranscript>) -> Result<TranscriptPage> {
    call.app.engine.mate.get_mate_transcript(call.request.from)
}

async fn upload_file(call: Call<UploadFile>) -> Result<PathBuf> {
    call.app.engine.mate.save_upload(&call.actor, &call.request.name, &call.upload)
}

async fn dismiss_suggestion(call: Call<DismissSuggestion>) -> Result<MateView> {
    call.app.engine.mate.dismiss_suggestion(&call.actor, call.request.id)
}

async fn send_command<O: Operation + Into<Command>>(call: Call<O>) -> Result<MateView> {
    call.app.engine.mate.handle_mate_command(call.actor, call.request.into()).await
}
