#include "runtime/nn/output_step.h"

namespace ropewalk {

void OutputStep::Reserve(int max_rows) {
  for (std::vector<int32_t>* list : {&token_ids_, &positions_, &rows_}) list->reserve(max_rows);
  runs_.reserve(max_rows);
}

Step OutputStep::Of(const Step& whole) {
  for (std::vector<int32_t>* list : {&token_ids_, &positions_, &rows_}) list->clear();
  runs_.clear();
  const StepSequence* source = whole.sequences.data();
  int previous = -1;
  for (const int row : whole.output_rows) {
    while (row >= source->first_row + source->tokens) ++source;
    const auto index = static_cast<int>(rows_.size());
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
    rows_.push_back(index);
    previous = row;
  }
  return {token_ids_, positions_, runs_, rows_, whole.kv};
}

}  // namespace ropewalk
