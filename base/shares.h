#pragma once

#include <cstdint>
#include <map>
#include <mutex>
#include <string>
#include <string_view>

namespace ropewalk {

// A limit that holders share. Each may hold as much as it leaves free, so that a newcomer finds
// room. The nameless holder, who has nobody to share with, may hold it all. Thread-safe.
class Shares {
 public:
  explicit Shares(int64_t limit) : limit_(limit) {}

  int64_t limit() const { return limit_; }
  int64_t held() const;
  int64_t HeldBy(std::string_view holder) const;
  // How much more it may take now.
  int64_t RoomFor(std::string_view holder) const;

  // Returns false, and takes nothing, if there is no room in a limit that is lower by `spare`.
  [[nodiscard]] bool Take(std::string_view holder, int64_t amount, int64_t spare = 0);
  // For what cannot be refused.
  void Force(std::string_view holder, int64_t amount);
  void GiveBack(std::string_view holder, int64_t amount) { Force(holder, -amount); }

 private:
  // These three need the lock.
  int64_t Own(std::string_view holder) const;
  int64_t Room(std::string_view holder, int64_t spare = 0) const;
  void Add(std::string_view holder, int64_t amount);

  const int64_t limit_;
  mutable std::mutex mutex_;
  int64_t held_ = 0;
  std::map<std::string, int64_t, std::less<>> by_holder_;
};

// Follows what a holder holds, in the error that refuses it more.
inline std::string_view ShareNote(std::string_view holder) {
  return holder.empty() ? "" : ", and this API key's share has no room for more";
}

}  // namespace ropewalk
