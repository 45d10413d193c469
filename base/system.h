// What the machine, and the cgroup that the process runs in, allow.
#pragma once

#include <chrono>
#include <cstdint>
#include <filesystem>

namespace ropewalk {

using Clock = std::chrono::steady_clock;

// Physical cores in the affinity mask, capped by the cgroup's CPU quota rounded down; at least 1.
// `root` stands for "/" in tests.
int UsableCores(const std::filesystem::path& root = "/");

// Bytes that the process may hold: the machine's memory, capped by the cgroup's limit.
int64_t UsableMemory(const std::filesystem::path& root = "/");

// Lets any thread reuse what another has freed, so that the process holds the most that its threads
// need together and not the sum of each one's most. Call it before the second thread starts.
void ShareFreedMemory();

// Hands freed memory back to the system. It otherwise stays resident in the allocator.
void ReturnFreedMemory();

}  // namespace ropewalk
