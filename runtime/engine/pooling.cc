#include "runtime/engine/pooling.h"

#include <algorithm>
#include <cmath>
#include <utility>

namespace ropewalk::engine {

Pooler::Pooler(models::Pooling pooling, int prompt_size, bool encoder)
    : takes_max_(pooling == models::Pooling::kMax),
      sums_in_floats_(encoder),
      first_(pooling == models::Pooling::kLast ? prompt_size - 1 : 0),
      next_(first_),
      end_(pooling == models::Pooling::kFirst || pooling == models::Pooling::kScore ? 1
                                                                                    : prompt_size) {
}

bool Pooler::Add(std::span<const float> state) {
  // Adding to -0 changes no value, so an encoder that pools one state returns that state's bits.
  const double start = takes_max_ ? -INFINITY : sums_in_floats_ ? -0.0 : 0.0;
  if (next_++ == first_) sum_.assign(state.size(), start);
  for (size_t i = 0; i < state.size(); ++i) {
    const double sum = takes_max_ ? std::max<double>(sum_[i], state[i]) : sum_[i] + state[i];
    sum_[i] = sums_in_floats_ ? static_cast<float>(sum) : sum;
  }
  return std::ranges::all_of(state, [](float value) { return std::isfinite(value); });
}

std::vector<float> Pooler::Result() const {
  const int count = takes_max_ ? 1 : end_ - first_;
  std::vector<float> pooled;
  pooled.reserve(sum_.size());
  for (const double sum : sum_) pooled.push_back(static_cast<float>(sum / count));
  return pooled;
}

void PoolingCalls::Update(const Status& closed) {
  unopened_ = 0;
  for (auto& [name, tenant] : tenants_) {
    for (PoolingCall& call : tenant.calls) {
      call.status.Update(closed);
      const auto& cancelled = call.request.cancelled;
      if (cancelled && *cancelled) call.status.Update(Cancelled("the request was cancelled"));
    }
    Collect(tenant);
    OpenMore(tenant);
    for (PoolingCall& call : tenant.calls) {
      if (call.has_more()) {
        unopened_ += static_cast<int>(call.request.inputs.size() - call.opened);
        continue;
      }
      if (std::exchange(call.holds_place, false)) hooks_.leave_queue(call);
      if (call.open > 0) continue;
      call.done(call.status.ok() ? StatusOr<Vectors>(std::move(call.results)) : call.status);
    }
    tenant.calls.remove_if([](const auto& call) { return !call.has_more() && call.open == 0; });
  }
  std::erase_if(tenants_, [](const auto& entry) { return entry.second.calls.empty(); });
}

void PoolingCalls::Collect(Tenant& tenant) {
  for (Input& input : tenant.open) {
    EngineOutput output = input.handle->Read();
    if (!output.end) continue;
    input.call->results[input.index] = std::move(output.embedding);
    if (const Status status = output.end->status(); !status.ok()) {
      input.call->status.Update(WithContext(status, fmt::format("input {}", input.index)));
    }
    input.handle = nullptr;
  }
  std::erase_if(tenant.open, [](const Input& input) {
    if (input.handle != nullptr && input.call->status.ok()) return false;
    if (input.handle != nullptr) input.handle->Cancel();
    --input.call->open;
    return true;
  });
}

void PoolingCalls::OpenMore(Tenant& tenant) const {
  int64_t tokens = 0;
  for (const Input& input : tenant.open) tokens += input.tokens;
  // A second input fills the step that ends a long one.
  while (std::ssize(tenant.open) < max_sequences_ &&
         (tokens < max_batch_tokens_ || tenant.open.size() < 2)) {
    const auto call = std::ranges::find_if(tenant.calls, &PoolingCall::has_more);
    if (call == tenant.calls.end()) return;
    PoolingInput& input = call->request.inputs[call->opened];
    const int size = static_cast<int>(input.tokens.size());
    tenant.open.push_back({&*call, call->opened++, size,
                           hooks_.open({.prompt = std::move(input.tokens),
                                        .tenant = call->request.tenant,
                                        .pooling = call->request.pooling,
                                        .second_text = input.second_text})});
    ++call->open;
    tokens += size;
    tenant.calls.splice(tenant.calls.end(), tenant.calls, call);
  }
}

}  // namespace ropewalk::engine
