#include "runtime/engine/batch.h"

#include <algorithm>

namespace ropewalk::engine {

void Batch::Add(const Sequence& sequence, int first, int end) {
  const auto copy = [this](const PageId* begin, size_t count) {
    pages.insert(pages.end(), begin, begin + count);
    return static_cast<int>(pages.size() - count);
  };
  const kv::ShiftRule& shift = sequence.shift;
  const int omitted = shift.DroppedAt(first) / kPageTokens;
  const int kept = omitted > 0 ? shift.kept / kPageTokens : 0;
  Run run = {.first_table = static_cast<int>(tables.size()),
             .first_state = static_cast<int>(states.size()),
             .states = static_cast<int>(sequence.state_runs.size())};
  for (const kv::PageTable& table : sequence.tables) {
    tables.push_back(copy(table.pages.data(), kept));
    copy(table.pages.data() + kept + omitted, DivideUp(end, kPageTokens) - kept - omitted);
  }
  for (const auto& [tokens, from, to] : sequence.state_runs) {
    const size_t size = sequence.states.back().pages.size();
    states.push_back({tokens, from != nullptr ? copy(from, size) : -1, copy(to, size)});
  }
  // A run for each number of dropped tokens.
  for (int index = first; index < end;) {
    const int run_end = std::min(end, shift.NextShiftAfter(index));
    const int dropped = shift.DroppedAt(index);
    run.place = {.first_row = rows(),
                 .tokens = run_end - index,
                 .offset = index,
                 .kept = dropped > 0 ? shift.kept : 0,
                 .dropped = dropped,
                 .omitted_pages = omitted};
    runs.push_back(run);
    for (; index < run_end; ++index) {
      token_ids.push_back(sequence.At(index));
      positions.push_back(index);
      token_types.push_back(index >= sequence.second_text ? 1 : 0);
    }
  }
}

Step StepMaker::Of(const Batch& batch, const KvView& kv) {
  const PageId* pages = batch.pages.data();
  tables_.clear();
  for (const int start : batch.tables) tables_.push_back(pages + start);
  states_.clear();
  for (const auto& [tokens, from, to] : batch.states) {
    states_.push_back({tokens, from >= 0 ? pages + from : nullptr, pages + to});
  }
  runs_.clear();
  for (const Batch::Run& run : batch.runs) {
    StepSequence& place = runs_.emplace_back(run.place);
    place.page_tables = tables_.data() + run.first_table;
    place.states = std::span(states_).subspan(run.first_state, run.states);
  }
  return {batch.token_ids, batch.positions, runs_, batch.output_rows, kv};
}

}  // namespace ropewalk::engine
