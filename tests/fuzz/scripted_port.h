// A port's thread and one client's socket, run by hand.
#pragma once

#include <algorithm>
#include <deque>
#include <memory>
#include <mutex>
#include <string>
#include <utility>

#include "server/net/port.h"

namespace ropewalk::fuzz {

class ScriptedPort {
 public:
  std::unique_ptr<server::net::ByteChannel> NewChannel() {
    return std::make_unique<Channel>(*this);
  }

  // Sends in pieces, and lets the server do all that it can after each.
  void Send(std::string_view bytes, size_t piece) {
    for (Settle(); !bytes.empty() && read_; Settle()) {
      const size_t count = bytes.copy(into_.data(), std::min(piece, into_.size()));
      bytes.remove_prefix(count);
      std::exchange(read_, nullptr)(count);
    }
  }

  void Settle() {
    while (const Task task = Next()) task();
  }

  server::net::PortCommons commons{[this](Task task) {
                                     const std::lock_guard lock(mutex_);
                                     tasks_.push_back(std::move(task));
                                   },
                                   Shares(8)};
  bool client_reads = true;
  std::string received;

 private:
  class Channel final : public server::net::ByteChannel {
   public:
    explicit Channel(ScriptedPort& port) : port_(port) {}

    void Open(std::function<void(bool)> opened) override { opened(true); }
    void ReadSome(std::span<char> into, Moved moved) override {
      port_.into_ = into;
      port_.read_ = std::move(moved);
    }
    void WriteSome(std::string_view bytes, Moved moved) override {
      if (!port_.client_reads) {
        port_.write_ = std::move(moved);
        return;
      }
      port_.received += bytes;
      port_.commons.post([moved, size = bytes.size()] { moved(size); });
    }
    void EndWrites() override {}
    void Close() override {
      for (Moved* waiting : {&port_.read_, &port_.write_}) {
        if (*waiting) port_.commons.post([moved = std::exchange(*waiting, nullptr)] { moved(0); });
      }
    }

   private:
    ScriptedPort& port_;
  };

  Task Next() {
    const std::lock_guard lock(mutex_);
    if (tasks_.empty()) return nullptr;
    Task task = std::move(tasks_.front());
    tasks_.pop_front();
    return task;
  }

  std::mutex mutex_;
  std::deque<Task> tasks_;
  std::span<char> into_;
  server::net::ByteChannel::Moved read_;
  server::net::ByteChannel::Moved write_;
};

}  // namespace ropewalk::fuzz
