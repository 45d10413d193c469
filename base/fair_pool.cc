#include "base/fair_pool.h"

#include <algorithm>
#include <utility>

namespace ropewalk {

void FairPool::Post(std::string_view holder, Task task) {
  // Shares would let the nameless holder have every thread.
  if (holder.empty()) holder = "anyone";
  const std::lock_guard lock(mutex_);
  auto line = std::ranges::find(lines_, holder, &Line::holder);
  if (line == lines_.end()) line = lines_.insert(line, {std::string(holder)});
  line->tasks.push_back(std::move(task));
  StartWhatMay();
}

int FairPool::waiting() const {
  const std::lock_guard lock(mutex_);
  int waiting = 0;
  for (const Line& line : lines_) waiting += static_cast<int>(line.tasks.size());
  return waiting;
}

void FairPool::StartWhatMay() {
  while (!lines_.empty()) {
    const auto line = std::ranges::min_element(
        lines_, {}, [this](const Line& each) { return running_.HeldBy(each.holder); });
    if (!running_.Take(line->holder, 1)) return;
    pool_.Post([this, holder = line->holder, task = std::move(line->tasks.front())] {
      task();
      const std::lock_guard lock(mutex_);
      running_.GiveBack(holder, 1);
      StartWhatMay();
    });
    line->tasks.pop_front();
    if (line->tasks.empty()) {
      lines_.erase(line);
    } else {
      lines_.splice(lines_.end(), lines_, line);
    }
  }
}

}  // namespace ropewalk
