#include "client/cli/session.h"

#include <utility>

#include "absl/log/globals.h"
#include "base/options/field_names.h"
#include "base/os/identity.h"
#include "base/status.h"
#include "base/text.h"
#include "base/wire/messages.h"
#include "client/cli/interrupt.h"
#include "client/cli/print/json.h"
#include "client/cli/print/summary.h"
#include "client/cli/print/terminal.h"
#include "client/cli/result_flags.h"
#include "client/local_files.h"
#include "orrery/v1/jobs.pb.h"

namespace orrery::cli {
namespace {

void SayWarnings(const google::protobuf::Message& result) {
  const google::protobuf::FieldDescriptor* field = result.GetDescriptor()->FindFieldByName("warnings");
  if (field == nullptr) return;
  const google::protobuf::Reflection& reflection = *result.GetReflection();
  for (int i = 0; i < reflection.FieldSize(result, field); ++i) {
    Say("warning", reflection.GetRepeatedString(result, field, i));
  }
}

}  // namespace

Session::Session(int argc, const char* const* argv) : command_line_("orrery") {
  absl::SetMinLogLevel(absl::LogSeverityAtLeast::kWarning);  // gRPC would log a failed handshake, which we report.
  for (int i = 1; i < argc; ++i) absl::StrAppend(&command_line_, " ", ShellWord(argv[i]));
  options_.server = Environment("ORRERY_SERVER");
  options_.note = [this](const std::string& text) { Say("note", options::WithFlags(text, *program_)); };
}

void Session::DeclareGlobalOptions(Command& program) {
  program_ = &program;
  program.Version(absl::StrCat("orrery ", Version()));
  program.Flag("--json", "Print the result as one JSON object", json_);
  program.Flag("--detach", "Print the job's id and return at once", detach_);
  const auto add = [&](const std::string& name, const char* value_name, const char* help, std::string& target) {
    program.Option(name, value_name, help, [this, name, &target](const std::string& value) {
      target = value;
      // A shell variable that is not set must not switch a protection off.
      if (value.empty() && name.starts_with("--t")) return BadInput("the path is empty");
      absl::StrAppend(&server_options_, " ", name, " ", ShellWord(value));
      return absl::OkStatus();
    });
  };
  add("--server", "ADDRESS", "Use the server at HOST:PORT instead of a private one [$ORRERY_SERVER]", options_.server);
  add("--data-dir", "DIR", "The private server's store [$ORRERY_DATA_DIR, else ~/.local/share/orrery]",
      options_.data_dir);
  add("--token-file", "FILE", "Send the server the first token of this file", options_.token_file);
  add("--tls-ca", "FILE", "Use TLS, and trust these PEM authorities", options_.tls.authorities);
  add("--tls-cert", "FILE", "Show the server this PEM certificate", options_.tls.certificate);
  add("--tls-key", "FILE", "The PEM key of that certificate", options_.tls.key);
  program.Flag("--insecure", "Send the token to another host even without TLS", [this](bool on) {
    options_.insecure = on;
    if (on) server_options_ += " --insecure";
  });
}

absl::StatusOr<client::Client*> Session::Connect(bool start_server) {
  if (!client_) {
    if (!uses_private_server() && !options_.data_dir.empty()) {
      Say("note", absl::StrCat("--data-dir has no effect, since the server at ", options_.server, " is in use"));
    }
    if (uses_private_server() && (!options_.token_file.empty() || !options_.tls.empty())) {
      Say("note", "--token-file and the --tls options have no effect without --server");
    }
    if (options_.insecure && (uses_private_server() || options_.token_file.empty() || !options_.tls.empty())) {
      Say("note", "--insecure has an effect only on a --token-file that goes to a --server without TLS");
    }
    options_.start_server = start_server;
    ASSIGN_OR_RETURN(client_, client::Client::Connect(options_));
  }
  return client_.get();
}

absl::Status Session::RunJob(v1::JobRequest request, const Delivery& deliver, const std::string& fetch_options) {
  RETURN_IF_ERROR(Connect().status());
  {
    ProgressLine progress;
    RETURN_IF_ERROR(
        client_->SendFiles(request, [&](double fraction) { progress.Show("uploading", fraction); }, in_place_from_));
  }
  v1::Job job;
  {
    // From here a job may exist, so Ctrl-C must wait until it has an id to cancel.
    const InterruptGuard interrupt;
    ASSIGN_OR_RETURN(job, client_->Submit(std::move(request), command_line_));
    if (detach_ && !interrupt.token().stop_requested()) {
      if (!fetch_options.empty()) {
        Say("note", absl::StrCat("its files are written by: ", JobsCommand("result", job.id()), " ", fetch_options));
      }
      return Show(job, job.id() + "\n");
    }
    absl::StatusOr<v1::Job> ended = Wait(job.id(), interrupt.token());
    if (interrupt.token().stop_requested()) {
      RETURN_IF_ERROR(client_->Cancel(job.id()).status());
      ASSIGN_OR_RETURN(job, Wait(job.id(), {}));
      return absl::CancelledError(absl::StrCat(
          "job ", job.id(), job.state() == v1::JOB_STATE_CANCELLED ? " was " : " had already ", StateName(job)));
    }
    if (absl::IsUnavailable(ended.status())) {
      return absl::UnavailableError(absl::StrCat(
          ended.status().message(), ". The job is kept; follow it with: ", JobsCommand("watch", job.id())));
    }
    ASSIGN_OR_RETURN(job, std::move(ended));
  }
  return Present(job, deliver);
}

absl::Status Session::FollowJob(const std::string& id, const Delivery& deliver) {
  RETURN_IF_ERROR(Connect().status());
  absl::StatusOr<v1::Job> job;
  {
    const InterruptGuard interrupt;
    job = Wait(id, interrupt.token());
  }
  if (absl::IsCancelled(job.status())) {
    return absl::CancelledError(absl::StrCat("job ", id, " goes on; to end it: ", JobsCommand("cancel", id)));
  }
  return job.ok() ? Present(*job, deliver) : job.status();
}

absl::StatusOr<v1::Job> Session::Wait(const std::string& id, const std::stop_token& stop) {
  std::optional<ProgressLine> progress(std::in_place);
  bool told_why = false;
  bool told_plan = false;
  const auto show = [&](const v1::Job& job) {
    // That may last, and a log has no progress line.
    if (job.state() == v1::JOB_STATE_QUEUED && !job.stage().empty() && !std::exchange(told_why, true)) {
      Say("note", absl::StrCat("job ", job.id(), " is ", job.stage()));
    }
    if (!job.plan().empty() && !std::exchange(told_plan, true)) {
      progress.reset();
      Say("note", "plan: " + job.plan());
      progress.emplace();
    }
    if (!HasEnded(job)) progress->Show(job.stage().empty() ? StateName(job) : job.stage(), job.fraction());
  };
  return client_->Wait(id, show, stop);
}

absl::Status Session::Present(const v1::Job& job, const Delivery& deliver) {
  RETURN_IF_ERROR(OutcomeOf(job));
  ASSIGN_OR_RETURN(v1::JobResult result, client_->Result(job.id()));
  const google::protobuf::Message* body = BodyOf(result);
  if (body == nullptr) {
    return absl::UnimplementedError(absl::StrCat("this version of orrery cannot show a job of kind ", job.kind()));
  }
  UseFlags(result, *program_);
  SayWarnings(*body);
  const absl::StatusOr<std::string> delivered = deliver ? deliver(job, result) : std::string();
  if (!delivered.ok()) {
    return {delivered.status().code(),
            absl::StrCat(delivered.status().message(), ". The result is kept: ", JobsCommand("result", job.id()))};
  }
  if (json_) Say("job", job.id());
  return Show(*body, json_ ? "" : absl::StrCat(Summary(result), *delivered, "Job ", job.id(), "\n"));
}

absl::Status Session::Show(const google::protobuf::Message& message, const std::string& text) const {
  if (!json_) {
    Print(Printable(text));
    return absl::OkStatus();
  }
  ASSIGN_OR_RETURN(const std::string json, ToJson(message));
  Print(json);
  return absl::OkStatus();
}

void Session::LeaveFilesInPlace(google::protobuf::Message& request, uint64_t least_bytes) {
  if (!uses_private_server()) return;
  in_place_from_ = least_bytes;
  for (v1::InputFile* file : InputFilesIn(request)) client::LeaveInPlace(*file, least_bytes);
}

absl::Status Session::RefuseDetach() const {
  return detach_ ? BadInput("--detach is for commands that start a job") : absl::OkStatus();
}

std::string Session::JobsCommand(const std::string& verb, const std::string& id) const {
  return absl::StrCat("orrery", server_options_, " jobs ", verb, " ", id);
}

}  // namespace orrery::cli
