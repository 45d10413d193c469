#include "runtime/nn/pass.h"

namespace ropewalk::nn {

Workspace::Workspace(const Needs& needs, int max_rows)
    : max_rows_(max_rows), slots_(needs.kv_slots()) {
  for (const Lifetime lifetime : {Lifetime::kPass, Lifetime::kBranch, Lifetime::kLayer}) {
    starts_[static_cast<int>(lifetime)] = floats_;
    floats_ += needs.floats(lifetime);
  }
}

Status Workspace::Allocate(kernels::Backend& backend) {
  RW_ASSIGN_OR_RETURN(memory_, backend.Allocate(bytes()));
  for (auto* list : {&token_ids_, &positions_, &output_rows_, &kept_positions_}) {
    list->reserve(max_rows_);
  }
  runs_.reserve(max_rows_);
  return OkStatus();
}

Rows Workspace::At(const Scratch& scratch, int rows) const {
  const int64_t start = starts_[static_cast<int>(scratch.lifetime)] + scratch.offset;
  return {reinterpret_cast<float*>(memory_.get()) + start * max_rows_, rows, scratch.width};
}

Step Workspace::OutputsOf(const Step& whole) {
  for (auto* list : {&token_ids_, &positions_, &output_rows_}) list->clear();
  runs_.clear();
  const StepSequence* source = whole.sequences.data();
  int previous = -1;
  for (const int row : whole.output_rows) {
    while (row >= source->first_row + source->tokens) ++source;
    const auto index = static_cast<int>(output_rows_.size());
    if (row == source->first_row || row != previous + 1) {
      runs_.push_back({index,
                       0,
                       source->offset + row - source->first_row,
                       source->page_tables,
                       source->kept,
                       source->dropped,
                       {},
                       source->omitted_pages});
    }
    ++runs_.back().tokens;
    token_ids_.push_back(whole.token_ids[row]);
    positions_.push_back(whole.positions[row]);
    output_rows_.push_back(index);
    previous = row;
  }
  return {token_ids_, positions_, runs_, output_rows_, whole.kv, whole.causal};
}

std::span<const int32_t> Workspace::KeptPositions(const Step& step) {
  kept_positions_.clear();
  for (const StepSequence& run : step.sequences) {
    for (int i = 0; i < run.tokens; ++i)
      kept_positions_.push_back(step.positions[run.first_row + i] - run.dropped);
  }
  return kept_positions_;
}

void Pass::KeepOutputRows(std::initializer_list<Scratch> carried) {
  if (std::ssize(step.output_rows) == step.rows()) return;
  for (const Scratch& scratch : carried) {
    if (scratch.width > 0) backend.KeepRows(step.output_rows, (*this)[scratch]);
  }
  step = workspace.OutputsOf(step);
  token_types = {};
}

}  // namespace ropewalk::nn
