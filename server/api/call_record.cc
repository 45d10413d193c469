#include "server/api/call_record.h"

#include <vector>

#include "base/log.h"
#include "server/access/gate.h"
#include "server/metrics/metrics.h"

namespace ropewalk::server::api {

struct CallRecord::State {
  State(const char* rpc, const ServiceContext& server)
      : rpc(rpc), metrics(server.metrics), gate(server.gate) {}
  ~State() {
    if (inside) gate.Leave(caller);
  }

  const char* rpc;
  metrics::Metrics& metrics;
  access::Gate& gate;
  const Clock::time_point start = Clock::now();
  access::Caller caller;
  Status authenticated;
  bool inside = false;
};

CallRecord::CallRecord(const char* rpc, const access::HeaderLookup& header,
                       const ServiceContext& server)
    : state_(std::make_shared<State>(rpc, server)) {
  state_->caller.request_id = access::RequestId(header("x-request-id"));
  state_->caller.traceparent = access::ValidTraceparent(header("traceparent"));
  state_->authenticated = server.gate.Authenticate(header, state_->caller);
}

Status CallRecord::Admit(access::Role needed) const {
  RW_RETURN_IF_ERROR(Authorize(needed));
  if (state_->inside) return OkStatus();
  RW_RETURN_IF_ERROR(state_->gate.Enter(caller()));
  state_->inside = true;
  return caller().memory.Hold(access::CallMemory::kCallBytes);
}

Status CallRecord::Authorize(access::Role needed) const {
  RW_RETURN_IF_ERROR(state_->authenticated);
  if (caller().role >= needed) return OkStatus();
  return PermissionDenied("{} needs an admin key, and the key of \"{}\" is not one", state_->rpc,
                          caller().tenant);
}

const access::Caller& CallRecord::caller() const { return state_->caller; }

void CallRecord::End(const Status& status, const CallSummary& summary) const {
  const double seconds = std::chrono::duration<double>(Clock::now() - state_->start).count();
  state_->metrics.RecordCall(state_->rpc, status.code(), seconds);

  // A person reads the text log, and a line for each call would bury the rest.
  const LogLevel usual = GetLogFormat() == LogFormat::kJson ? LogLevel::kInfo : LogLevel::kDebug;
  const LogLevel level = absl::IsInternal(status) ? LogLevel::kError : usual;
  if (!LogEnabled(level)) return;
  const std::string outcome = metrics::OutcomeName(status.code());
  std::vector<LogField> fields = {{"rpc", state_->rpc},
                                  {"outcome", outcome},
                                  {"seconds", seconds},
                                  {"request_id", caller().request_id}};
  if (!caller().tenant.empty()) fields.push_back({"tenant", caller().tenant});
  if (const std::string_view traceparent = caller().traceparent; !traceparent.empty()) {
    fields.push_back({"traceparent", traceparent});
    fields.push_back({"trace_id", traceparent.substr(3, 32)});
  }
  if (!summary.model.empty()) fields.push_back({"model", summary.model});
  if (summary.prompt_tokens > 0) {
    fields.push_back({"prompt_tokens", int64_t{summary.prompt_tokens}});
    fields.push_back({"completion_tokens", int64_t{summary.completion_tokens}});
  }
  // Other errors may quote the request.
  if (absl::IsInternal(status)) fields.push_back({"error", Message(status)});
  LogFields(level, "call ended", fields);
}

}  // namespace ropewalk::server::api
