#pragma once

#include <filesystem>

#include "base/status.h"
#include "runtime/formats/metadata.h"

namespace ropewalk {

// Sets general.sampling.* from the folder's generation_config.json, if it has one.
Status ReadHfSampling(const std::filesystem::path& folder, Metadata& metadata);

}  // namespace ropewalk
