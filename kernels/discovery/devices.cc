#include "kernels/discovery/devices.h"

#include <dlfcn.h>

#include <charconv>
#include <cstdlib>
#include <filesystem>
#include <system_error>

#include "base/log.h"
#include "base/system.h"
#include "kernels/cpu/cpu_backend.h"

namespace ropewalk::kernels::discovery {
namespace {

std::string_view Variable(const char* name) {
  const char* value = std::getenv(name);
  return value != nullptr ? value : "";
}

StatusOr<const CudaPlugin*> OpenPlugin() {
  const std::string path = CudaPluginPath();
  if (std::error_code error; !std::filesystem::exists(path, error)) {
    return NotFound("there is no CUDA plug-in at {}; it is built when nvcc is found", path);
  }
  void* library = dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL);
  if (library == nullptr)
    return FailedPrecondition("the CUDA plug-in does not load: {}", dlerror());
  const auto* plugin = static_cast<const CudaPlugin*>(dlsym(library, kCudaPluginSymbol));
  if (plugin == nullptr) return FailedPrecondition("{} is not a CUDA plug-in", path);
  if (plugin->version != std::string_view(ROPEWALK_VERSION)) {
    return FailedPrecondition("{} is of version {}, but the program is {}", path, plugin->version,
                              ROPEWALK_VERSION);
  }
  return plugin;
}

}  // namespace

StatusOr<DeviceChoice> ParseDevice(std::string_view text) {
  using enum DeviceChoice::Kind;
  if (text == "auto") return DeviceChoice{kAuto};
  if (text == "cpu") return DeviceChoice{kCpu};
  if (text == "cuda") return DeviceChoice{kCuda};
  if (constexpr std::string_view kPrefix = "cuda:"; text.starts_with(kPrefix)) {
    int index = -1;
    const char* end = text.data() + text.size();
    if (std::from_chars(text.data() + kPrefix.size(), end, index).ptr == end && index >= 0) {
      return DeviceChoice{kCuda, index};
    }
  }
  return InvalidArgument("the device must be auto, cpu or cuda[:N]");
}

std::string CudaPluginPath() {
  if (const std::string_view path = Variable("ROPEWALK_CUDA_PLUGIN"); !path.empty()) {
    return std::filesystem::absolute(path);
  }
  std::error_code error;
  return std::filesystem::read_symlink("/proc/self/exe", error).parent_path().parent_path() /
         "lib/ropewalk/libropewalk_cuda.so";
}

StatusOr<const CudaPlugin*> LoadCudaPlugin() {
  static const StatusOr<const CudaPlugin*> plugin = OpenPlugin();
  return plugin;
}

StatusOr<int> FirstUsableGpu() {
  RW_ASSIGN_OR_RETURN(const CudaPlugin* plugin, LoadCudaPlugin());
  RW_ASSIGN_OR_RETURN(const std::vector<CudaDevice> devices, plugin->list_devices());
  for (int index = 0; index < std::ssize(devices); ++index) {
    if (devices[index].usable.ok()) return index;
  }
  return devices.empty() ? Unavailable("there is no GPU") : devices.front().usable;
}

StatusOr<std::unique_ptr<Device>> OpenGpu(DeviceOptions options) {
  RW_ASSIGN_OR_RETURN(const CudaPlugin* plugin, LoadCudaPlugin());
  options.graphs &= Variable("ROPEWALK_CUDA_GRAPHS") != "0";
  return plugin->open(options);
}

StatusOr<std::unique_ptr<Backend>> OpenNamedBackend(std::string_view device, int threads) {
  RW_ASSIGN_OR_RETURN(const DeviceChoice choice, ParseDevice(device));
  if (threads == 0) threads = UsableCores();
  if (choice.kind == DeviceChoice::Kind::kCuda) {
    StatusOr<std::unique_ptr<Backend>> gpu = Device::OpenBackend(OpenGpu({choice.index, threads}));
    if (!gpu.ok()) return WithContext(gpu.status(), fmt::format("--device {}", device));
    return gpu;
  }
  if (choice.kind == DeviceChoice::Kind::kAuto) {
    const StatusOr<int> index = FirstUsableGpu();
    if (index.ok()) return Device::OpenBackend(OpenGpu({*index, threads}));
    LogInfo("using the CPU: {}", Message(index.status()));
  }
  return cpu::MakeCpuBackend(threads);
}

}  // namespace ropewalk::kernels::discovery
