#include "runtime/formats/checkpoint.h"

#include "runtime/formats/gguf_reader.h"

namespace ropewalk {

StatusOr<std::unique_ptr<Checkpoint>> OpenCheckpoint(const std::filesystem::path& path) {
  return OpenGguf(path);
}

}  // namespace ropewalk
