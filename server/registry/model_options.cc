#include "server/registry/model_options.h"

#include <absl/strings/ascii.h>
#include <algorithm>
#include <filesystem>
#include <system_error>

#include "base/utf8.h"
#include "runtime/formats/hf_side_files.h"
#include "runtime/hub/hub_files.h"
#include "server/access/limits.h"

namespace ropewalk::server::registry {

// The default leaves out the folders above a local model.
std::string ModelName(const ModelOptions& options) {
  if (!options.name.empty()) return RepairUtf8(options.name);
  std::error_code error;
  std::filesystem::path path = options.source;
  const bool local = path.is_absolute() || path.extension() == ".gguf" || exists(path, error);
  if (!local) {
    // Pinning a revision does not change what clients ask for.
    const StatusOr<hub::HubId> id = hub::ParseHubId(options.source);
    return RepairUtf8(!id.ok() ? options.source
                               : id->repo + (id->tag.empty() ? "" : ":") + id->tag);
  }
  path = std::filesystem::absolute(path, error).lexically_normal();
  if (!path.has_filename()) path = path.parent_path();
  return RepairUtf8((path.extension() == ".gguf" ? path.stem() : path.filename()).string());
}

namespace {

namespace fs = std::filesystem;

constexpr size_t kMaxSourceBytes = 1024;

bool IsWord(std::string_view word) {
  return !word.empty() && word.front() != '.' && std::ranges::all_of(word, [](char c) {
    return absl::ascii_isalnum(c) || c == '-' || c == '_' || c == '.';
  });
}

// Anyone can put a revision in a repository, by a pull request. So a pattern has to allow it.
bool Allows(const std::vector<std::string>& patterns, std::string_view source) {
  const StatusOr<hub::HubId> id = hub::ParseHubId(source);
  if (!id.ok() || (!id->tag.empty() && !IsWord(id->tag))) return false;
  for (const std::string& repo : {id->repo, id->repo.substr(0, id->repo.find('/')) + "/*"}) {
    const auto names_it = [&](const std::string& pattern) {
      return pattern == repo + "@" + id->revision || pattern == repo + "@*" ||
             (pattern == repo && id->revision == "main");
    };
    if (std::ranges::any_of(patterns, names_it)) return true;
  }
  return false;
}

bool Within(const fs::path& root, const fs::path& path) {
  const fs::path relative = path.lexically_relative(root);
  return !relative.empty() && *relative.begin() != "..";
}

// Links are followed, also those among a folder's files and a split model's other parts.
bool FilesStayWithin(const fs::path& root, const fs::path& path) {
  std::error_code error;
  if (!Within(root, fs::weakly_canonical(path, error))) return false;
  const bool folder = fs::is_directory(path, error);
  const std::string name = path.filename();
  const size_t part = name.rfind("-00001-of-");
  if (!folder && part == std::string::npos) return true;
  const std::string prefix = folder ? "" : name.substr(0, part + 1);
  for (fs::directory_iterator file(folder ? path : path.parent_path(), error), end;
       !error && file != end; file.increment(error)) {
    if (!file->path().filename().string().starts_with(prefix)) continue;
    if (!Within(root, fs::weakly_canonical(file->path(), error))) return false;
  }
  return true;
}

// A folder's modules have subfolders of their own.
bool StaysWithin(const fs::path& root, const fs::path& path) {
  if (!FilesStayWithin(root, path)) return false;
  const auto settings = formats::ListModuleSettings(path).value_or(std::vector<std::string>());
  return std::ranges::all_of(settings, [&](const std::string& name) {
    return FilesStayWithin(root, (path / name).parent_path());
  });
}

}  // namespace

bool IsHubPattern(std::string_view pattern) {
  if (const size_t at = pattern.find('@'); at != std::string_view::npos) {
    if (at + 1 == pattern.size() || pattern.find(':') != std::string_view::npos) return false;
    pattern = pattern.substr(0, at);
  }
  const size_t slash = pattern.find('/');
  if (slash == std::string_view::npos || !IsWord(pattern.substr(0, slash))) return false;
  const std::string_view name = pattern.substr(slash + 1);
  return name == "*" || IsWord(name);
}

StatusOr<std::string> ModelSources::Confine(std::string_view source) const {
  if (source.size() > kMaxSourceBytes || source.find('\0') != std::string_view::npos) {
    return InvalidArgument("source must be at most {} bytes, none of them zero", kMaxSourceBytes);
  }
  std::error_code error;
  bool missing_from_folder = false;
  if (!folder.empty()) {
    const fs::path root = fs::canonical(folder, error);
    if (error) return FailedPrecondition("--model-dir cannot be read: {}", error.message());
    // An absolute path may spell the folder as the flag does.
    const fs::path spelled = fs::absolute(folder, error).lexically_normal();
    fs::path path = (root / source).lexically_normal();
    if (!Within(root, path) && Within(spelled, path)) {
      path = root / path.lexically_relative(spelled);
    }
    if (Within(root, path) && StaysWithin(root, path)) {
      if (fs::exists(path, error)) return path.string();
      missing_from_folder = true;
    }
  }
  // The loader would take a local path of the same name for the hub id.
  if (Allows(hub_ids, source) && !fs::exists(source, error)) return std::string(source);
  if (missing_from_folder) {
    return NotFound("\"{}\" is not in --model-dir{}", Excerpt(source),
                    hub_ids.empty() ? "" : ", nor among --allowed-hub-models");
  }
  return PermissionDenied("\"{}\" is outside --model-dir and --allowed-hub-models",
                          Excerpt(source));
}

}  // namespace ropewalk::server::registry
