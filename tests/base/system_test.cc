#include "base/system.h"

#include <gtest/gtest.h>
#include <sched.h>
#include <unistd.h>

#include <fstream>
#include <string>

namespace ropewalk {
namespace {

class System : public testing::Test {
 protected:
  ~System() override { std::filesystem::remove_all(root_); }

  void Write(const std::string& file, const std::string& text) {
    std::filesystem::create_directories((root_ / file).parent_path());
    std::ofstream(root_ / file) << text << "\n";
  }

  static int AllowedCpus() {
    cpu_set_t allowed;
    sched_getaffinity(0, sizeof(allowed), &allowed);
    return CPU_COUNT(&allowed);
  }

  const std::filesystem::path root_ = testing::TempDir() + "system-" + std::to_string(getpid());
};

TEST_F(System, ACpuQuotaRoundsDownButNotToZero) {
  Write("proc/self/cgroup", "0::/");
  Write("sys/fs/cgroup/cpu.max", "max 100000");
  EXPECT_EQ(UsableCores(root_), AllowedCpus());
  Write("sys/fs/cgroup/cpu.max", "250000 100000");
  EXPECT_EQ(UsableCores(root_), std::min(2, AllowedCpus()));
  Write("sys/fs/cgroup/cpu.max", "190000 100000");
  EXPECT_EQ(UsableCores(root_), 1);
  Write("sys/fs/cgroup/cpu.max", "20000 100000");
  EXPECT_EQ(UsableCores(root_), 1);
}

TEST_F(System, ThreadsOfOneCoreCountOnce) {
  for (int cpu = 0; cpu < sysconf(_SC_NPROCESSORS_CONF); ++cpu) {
    Write("sys/devices/system/cpu/cpu" + std::to_string(cpu) + "/topology/thread_siblings_list",
          "0-1023");
  }
  EXPECT_EQ(UsableCores(root_), 1);
}

TEST_F(System, AParentCgroupLimitsMemory) {
  Write("proc/self/cgroup", "0::/pod/container");
  Write("sys/fs/cgroup/pod/container/memory.max", "max");
  Write("sys/fs/cgroup/pod/memory.max", "123456789");
  EXPECT_EQ(UsableMemory(root_), 123456789);
}

TEST_F(System, ReadsVersionOneCgroups) {
  Write("proc/self/cgroup", "5:cpuset:/\n4:cpu,cpuacct:/docker/a\n3:memory:/docker/a");
  Write("sys/fs/cgroup/cpu/cpu.cfs_period_us", "100000");
  Write("sys/fs/cgroup/cpu/cpu.cfs_quota_us", "-1");
  EXPECT_EQ(UsableCores(root_), AllowedCpus());
  Write("sys/fs/cgroup/cpu/cpu.cfs_quota_us", "150000");
  Write("sys/fs/cgroup/memory/memory.limit_in_bytes", "5000000");
  EXPECT_EQ(UsableCores(root_), 1);
  EXPECT_EQ(UsableMemory(root_), 5000000);
}

}  // namespace
}  // namespace ropewalk
