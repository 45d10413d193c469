#include "base/shares.h"

#include <algorithm>

namespace ropewalk {

int64_t Shares::held() const {
  const std::lock_guard lock(mutex_);
  return held_;
}

int64_t Shares::HeldBy(std::string_view holder) const {
  const std::lock_guard lock(mutex_);
  return Own(holder);
}

int64_t Shares::RoomFor(std::string_view holder) const {
  const std::lock_guard lock(mutex_);
  return Room(holder);
}

bool Shares::Take(std::string_view holder, int64_t amount, int64_t spare) {
  const std::lock_guard lock(mutex_);
  if (amount > Room(holder, spare)) return false;
  Add(holder, amount);
  return true;
}

void Shares::Force(std::string_view holder, int64_t amount) {
  const std::lock_guard lock(mutex_);
  Add(holder, amount);
}

int64_t Shares::Own(std::string_view holder) const {
  const auto found = by_holder_.find(holder);
  return found != by_holder_.end() ? found->second : 0;
}

int64_t Shares::Room(std::string_view holder, int64_t spare) const {
  const int64_t free = limit_ - spare - held_;
  // Rounded up, so that the last place goes to whoever has none.
  return std::max<int64_t>(holder.empty() ? free : (free - Own(holder) + 1) / 2, 0);
}

void Shares::Add(std::string_view holder, int64_t amount) {
  held_ += amount;
  auto found = by_holder_.find(holder);
  if (found == by_holder_.end()) found = by_holder_.emplace(holder, 0).first;
  found->second += amount;
  if (found->second == 0) by_holder_.erase(found);
}

}  // namespace ropewalk
