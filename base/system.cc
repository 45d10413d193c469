#include "base/system.h"

#include <malloc.h>
#include <sched.h>
#include <unistd.h>

#include <algorithm>
#include <fstream>
#include <optional>
#include <set>
#include <string>
#include <vector>

namespace ropewalk {
namespace {

namespace fs = std::filesystem;

// The folders whose limits bind this process, for cgroup v2 and for one controller of v1.
std::vector<fs::path> CgroupFolders(const fs::path& root, const std::string& controller) {
  std::vector<fs::path> folders;
  std::ifstream memberships(root / "proc/self/cgroup");
  for (std::string line; std::getline(memberships, line);) {
    // id:controllers:path
    const size_t first = line.find(':');
    const size_t second = line.find(':', first + 1);
    if (second == std::string::npos) continue;
    const std::string controllers = "," + line.substr(first + 1, second - first - 1) + ",";
    fs::path folder = root / "sys/fs/cgroup";
    if (controllers != ",,") {
      if (controllers.find("," + controller + ",") == std::string::npos) continue;
      folder /= controller;
    }
    folders.push_back(folder);
    for (const fs::path& part : fs::path(line.substr(second + 1)).relative_path()) {
      folders.push_back(folder /= part);
    }
  }
  return folders;
}

// No limit reads as "max", as -1, or as no file.
std::optional<int64_t> ReadLimit(std::istream&& stream) {
  int64_t value = 0;
  if (stream >> value && value > 0) return value;
  return std::nullopt;
}

std::optional<int64_t> CpuQuota(const fs::path& folder) {
  std::ifstream v2(folder / "cpu.max");
  if (int64_t quota = 0, period = 0; v2 >> quota >> period && period > 0) return quota / period;
  const auto quota = ReadLimit(std::ifstream(folder / "cpu.cfs_quota_us"));
  const auto period = ReadLimit(std::ifstream(folder / "cpu.cfs_period_us"));
  if (quota && period) return *quota / *period;
  return std::nullopt;
}

// Two threads on one core share its vector units, so they count once.
int64_t PhysicalCores(const fs::path& root) {
  cpu_set_t allowed;
  if (sched_getaffinity(0, sizeof(allowed), &allowed) != 0) return sysconf(_SC_NPROCESSORS_ONLN);
  std::set<std::string> cores;
  for (int cpu = 0; cpu < CPU_SETSIZE; ++cpu) {
    if (!CPU_ISSET(cpu, &allowed)) continue;
    const std::string name = "cpu" + std::to_string(cpu);
    std::string siblings = name;
    std::ifstream(root / "sys/devices/system/cpu" / name / "topology/thread_siblings_list") >>
        siblings;
    cores.insert(siblings);
  }
  return std::ssize(cores);
}

}  // namespace

int UsableCores(const fs::path& root) {
  int64_t cores = PhysicalCores(root);
  for (const fs::path& folder : CgroupFolders(root, "cpu")) {
    cores = std::min(cores, CpuQuota(folder).value_or(cores));
  }
  return static_cast<int>(std::max<int64_t>(cores, 1));
}

int64_t UsableMemory(const fs::path& root) {
  int64_t bytes = sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE);
  for (const fs::path& folder : CgroupFolders(root, "memory")) {
    for (const char* file : {"memory.max", "memory.limit_in_bytes"}) {
      bytes = std::min(bytes, ReadLimit(std::ifstream(folder / file)).value_or(bytes));
    }
  }
  return bytes;
}

void ShareFreedMemory() {
#ifdef __GLIBC__
  mallopt(M_ARENA_MAX, 1);
  // Large buffers stay out of the heap, where a small block after one would pin its place.
  mallopt(M_MMAP_THRESHOLD, 4 << 20);
  mallopt(M_TRIM_THRESHOLD, 32 << 20);
#endif
}

void ReturnFreedMemory() {
#ifdef __GLIBC__
  malloc_trim(0);
#endif
}

}  // namespace ropewalk
