#include "runtime/hub/hub_client.h"

#include <fmt/format.h>
#include <openssl/evp.h>

#include <algorithm>
#include <array>
#include <cctype>
#include <charconv>
#include <chrono>
#include <memory>
#include <nlohmann/json.hpp>
#include <system_error>
#include <thread>
#include <utility>

#include "base/log.h"
#include "base/retry_hint.h"
#include "base/text.h"
#include "runtime/formats/json_file.h"
#include "runtime/formats/progress.h"
#include "runtime/hub/hub_files.h"

namespace ropewalk::hub {
namespace {

constexpr size_t kMaxListingBytes = 16 << 20;
constexpr int kMaxRetries = 4;
constexpr std::chrono::milliseconds kFirstPause{200};
// The hub counts requests over five minutes.
constexpr std::chrono::minutes kLongestAskedWait{10};
// Of a GGUF file, to start with. Large vocabularies make headers of about 15 MiB.
constexpr int64_t kFirstHeaderBytes = 4 << 20;
// The hub's storage sends no response longer than this.
constexpr int64_t kMaxResponseBytes = 50'000'000'000;
constexpr int64_t kRangeBytes = 10'000'000'000;

StatusOr<Revision> ParseRevision(std::string_view text) {
  RW_ASSIGN_OR_RETURN(const nlohmann::json info, formats::ParseJson(text));
  const auto commit = info.find("sha");
  const auto siblings = info.find("siblings");
  if (commit == info.end() || !commit->is_string() || !IsCommit(commit->get<std::string>()) ||
      siblings == info.end()) {
    return InvalidArgument("it lacks a commit or a list of files");
  }
  Revision revision{commit->get<std::string>(), {}};
  for (const nlohmann::json& sibling : *siblings) {
    const auto name = sibling.find("rfilename");
    if (name != sibling.end() && name->is_string() && IsSafeFileName(name->get<std::string>())) {
      revision.files.push_back(name->get<std::string>());
    }
  }
  return revision;
}

std::string BareEtag(std::string etag) {
  if (etag.starts_with("W/")) etag.erase(0, 2);
  std::erase(etag, '"');
  return etag;
}

// An ETag becomes a file's name.
bool IsSafeEtag(std::string_view etag) {
  return !etag.empty() && etag.size() <= 128 && std::ranges::all_of(etag, [](unsigned char c) {
    return std::isalnum(c) != 0 || c == '-' || c == '_';
  });
}

}  // namespace

HubClient::HubClient(const HubOptions& options, const HubCache& cache, std::string repo)
    : options_(options),
      cache_(cache),
      repo_(std::move(repo)),
      endpoint_(options.endpoint.substr(0, options.endpoint.find_last_not_of('/') + 1)),
      http_(endpoint_, options.token, options.cancelled) {}

StatusOr<Revision> HubClient::List(const std::string& revision, bool retry) {
  std::string body;
  HttpRequest request{.url = fmt::format("{}/api/models/{}/revision/{}", endpoint_, repo_,
                                         EscapeUrlPath(revision, ""))};
  request.on_body = [&body](const HttpReply& /*response*/, std::string_view piece) {
    if (body.append(piece).size() <= kMaxListingBytes) return OkStatus();
    return InvalidArgument("the hub's listing is longer than {} bytes", kMaxListingBytes);
  };
  const auto attempt = [&] {
    body.clear();
    return http_.Send(request).status();
  };
  RW_RETURN_IF_ERROR(retry ? Retry(attempt) : attempt());
  StatusOr<Revision> listed = ParseRevision(body);
  RW_RETURN_IF_ERROR(WithContext(listed.status(), "the hub's listing"));
  if (IsCommit(revision) && listed->commit != revision) {
    return DataLoss("the hub listed commit {} in place of that one", listed->commit);
  }
  return listed;
}

Status HubClient::Download(const std::string& commit, const std::string& name) {
  std::error_code ignored;
  const auto done = [&] { return exists(cache_.Snapshot(commit) / name, ignored); };
  if (done()) return OkStatus();
  RW_ASSIGN_OR_RETURN(const RemoteFile remote, Find(commit, name));
  RW_ASSIGN_OR_RETURN(const File lock, WaitForLock(remote));
  if (done()) return OkStatus();
  if (!exists(cache_.Blob(remote.etag), ignored)) RW_RETURN_IF_ERROR(FetchBlob(remote));
  return cache_.Link(commit, name, remote.etag);
}

StatusOr<formats::GgufHeader> HubClient::ReadHeader(const std::string& commit,
                                                    const std::string& name) {
  RW_ASSIGN_OR_RETURN(const RemoteFile remote, Find(commit, name));
  const std::filesystem::path path = cache_.Snapshot(commit) / name;
  if (std::error_code ignored; remote.size <= kFirstHeaderBytes || exists(path, ignored) ||
                               exists(cache_.Blob(remote.etag), ignored)) {
    RW_RETURN_IF_ERROR(Download(commit, name));
    RW_ASSIGN_OR_RETURN(const File whole, File::Open(path));
    return formats::ReadGgufHeader(whole, whole.size());
  }
  RW_ASSIGN_OR_RETURN(File start, File::InMemory(name));
  for (int64_t bytes = kFirstHeaderBytes;; bytes *= 2) {
    RW_RETURN_IF_ERROR(FetchUpTo(remote, std::min(bytes, remote.size), start));
    StatusOr<formats::GgufHeader> header = formats::ReadGgufHeader(start, remote.size);
    if (!absl::IsOutOfRange(header.status())) return header;
  }
}

StatusOr<HubClient::RemoteFile> HubClient::Find(const std::string& commit,
                                                const std::string& name) {
  RemoteFile remote{
      name, fmt::format("{}/{}/resolve/{}/{}", endpoint_, repo_, commit, EscapeUrlPath(name))};
  RW_RETURN_IF_ERROR(Retry([&] { return Describe(remote); }));
  return remote;
}

// The hub tells a large file's digest and size as it redirects to storage, whose ETag is no digest.
Status HubClient::Describe(RemoteFile& remote) {
  std::string etag;
  std::string size;
  HttpRequest request{.url = remote.url, .head = true};
  request.stop_at = [&](const HttpReply& response) {
    if (etag.empty()) etag = response.Header("x-linked-etag");
    size = response.Header("x-linked-size");
    return !etag.empty() && !size.empty();
  };
  RW_ASSIGN_OR_RETURN(const HttpReply last, http_.Send(request));
  request.stop_at(last);
  remote.etag = BareEtag(etag.empty() ? last.Header("etag") : etag);
  if (size.empty()) size = last.Header("content-length");
  if (!IsSafeEtag(remote.etag)) {
    return InvalidArgument("the hub gave the unusable ETag \"{:.200}\"", Printable(remote.etag));
  }
  const auto parsed = std::from_chars(size.data(), size.data() + size.size(), remote.size);
  if (parsed.ec != std::errc() || remote.size < 0) {
    return InvalidArgument("the hub gave the unusable size \"{:.40}\"", Printable(size));
  }
  return OkStatus();
}

StatusOr<File> HubClient::WaitForLock(const RemoteFile& remote) const {
  const std::filesystem::path path = cache_.Lock(remote.etag);
  RW_RETURN_IF_ERROR(MakeFolderFor(path));
  for (bool first = true;; first = false) {
    // Opened afresh each time, because Python's filelock may delete the file as it lets go.
    RW_ASSIGN_OR_RETURN(File lock, File::OpenToAppend(path));
    RW_ASSIGN_OR_RETURN(const bool held, lock.TryLock());
    if (held) return lock;
    if (first) LogInfo("waiting for another process that is downloading {}", remote.name);
    RW_RETURN_IF_ERROR(Pause(std::chrono::milliseconds(100)));
  }
}

Status HubClient::FetchBlob(const RemoteFile& remote) {
  const std::filesystem::path blob = cache_.Blob(remote.etag);
  RW_RETURN_IF_ERROR(MakeFolderFor(blob));
  RW_ASSIGN_OR_RETURN(File partial, File::OpenToAppend(blob.string() + ".incomplete"));
  std::error_code error;
  const auto available = static_cast<int64_t>(space(blob.parent_path(), error).available);
  // Some network file systems report no space at all.
  if (!error && available > 0 && remote.size - partial.size() > available) {
    return ResourceExhausted("it has {}, but {} has {} free", formats::FormatBytes(remote.size),
                             blob.parent_path().string(), formats::FormatBytes(available));
  }
  const auto fetch = [&] {
    Status status = FetchUpTo(remote, remote.size, partial);
    if (status.ok()) status = Verify(remote, partial);
    if (absl::IsDataLoss(status)) RW_RETURN_IF_ERROR(partial.Clear());
    return status;
  };
  const bool resumed = partial.size() > 0;
  Status status = fetch();
  // The damage may have been in what an earlier run left.
  if (resumed && absl::IsDataLoss(status)) status = fetch();
  if (status.ok()) return partial.MoveTo(blob);
  if (partial.size() == 0) remove(partial.path(), error);
  return status;
}

Status HubClient::FetchUpTo(const RemoteFile& remote, int64_t end, File& partial) {
  if (partial.size() > end) RW_RETURN_IF_ERROR(partial.Clear());
  const bool in_ranges = remote.size > kMaxResponseBytes;
  while (partial.size() < end) {
    const int64_t next = in_ranges ? std::min(partial.size() + kRangeBytes, end) : end;
    Status status =
        Retry([&] { return FetchRange(remote, next, partial); }, [&] { return partial.size(); });
    if (in_ranges && (absl::IsFailedPrecondition(status) || absl::IsPermissionDenied(status))) {
      return FailedPrecondition(
          "{}; a file of over 50 GB may need Xet, so fetch it with `hf download {} {}`",
          Message(status), repo_, remote.name);
    }
    RW_RETURN_IF_ERROR(status);
  }
  return OkStatus();
}

Status HubClient::FetchRange(const RemoteFile& remote, int64_t end, File& partial) {
  if (partial.size() == end) return OkStatus();
  formats::ProgressMeter meter("downloading " + remote.name, options_.progress);
  meter.Update(partial.size(), remote.size);
  bool first = true;
  HttpRequest request{.url = remote.url, .download = true, .first_byte = partial.size()};
  if (end < remote.size || remote.size > kMaxResponseBytes) request.last_byte = end - 1;
  request.on_body = [&](const HttpReply& response, std::string_view piece) {
    if (std::exchange(first, false)) {
      const std::string range = response.Header("content-range");
      if (response.code != 206) {
        RW_RETURN_IF_ERROR(partial.Clear());
      } else if (!range.starts_with(fmt::format("bytes {}-", partial.size()))) {
        return DataLoss("asked for bytes from {}, got \"{:.80}\"", partial.size(),
                        Printable(range));
      }
    }
    const std::string_view wanted = piece.substr(0, end - partial.size());
    RW_RETURN_IF_ERROR(partial.Append(std::as_bytes(std::span(wanted))));
    meter.Update(partial.size(), remote.size);
    if (wanted.size() == piece.size()) return OkStatus();
    // A mirror may pay no heed to the range.
    if (end < remote.size) return absl::OutOfRangeError("the rest is not wanted");
    return DataLoss("the hub sent more than the {} bytes that it announced", remote.size);
  };
  const Status sent = http_.Send(request).status();
  if (!absl::IsOutOfRange(sent)) RW_RETURN_IF_ERROR(sent);
  if (partial.size() == end) return OkStatus();
  return Unavailable("the download ended after {} of {} bytes", partial.size(), remote.size);
}

// A large file's ETag is its SHA-256, and a small one's is its Git object id.
Status HubClient::Verify(const RemoteFile& remote, const File& file) const {
  const bool git = IsHexDigest(remote.etag, 40);
  if (!git && !IsHexDigest(remote.etag, 64)) {
    LogWarning("the hub gave no checksum for {}; only its size was checked", remote.name);
    return OkStatus();
  }
  const std::unique_ptr<EVP_MD_CTX, decltype(&EVP_MD_CTX_free)> hash(EVP_MD_CTX_new(),
                                                                     EVP_MD_CTX_free);
  if (EVP_DigestInit_ex(hash.get(), git ? EVP_sha1() : EVP_sha256(), nullptr) != 1) {
    return Internal("OpenSSL cannot compute the checksum");
  }
  if (git) {
    const std::string prefix = fmt::format("blob {}", file.size());
    EVP_DigestUpdate(hash.get(), prefix.c_str(), prefix.size() + 1);
  }
  std::vector<std::byte> chunk;
  for (int64_t at = 0; at < file.size(); at += std::ssize(chunk)) {
    RW_RETURN_IF_ERROR(Pause({}));
    chunk.resize(std::min<int64_t>(1 << 20, file.size() - at));
    RW_RETURN_IF_ERROR(file.ReadAt(at, chunk));
    EVP_DigestUpdate(hash.get(), chunk.data(), chunk.size());
  }
  std::array<unsigned char, EVP_MAX_MD_SIZE> digest = {};
  unsigned length = 0;
  EVP_DigestFinal_ex(hash.get(), digest.data(), &length);
  const std::string found =
      fmt::format("{:02x}", fmt::join(digest.data(), digest.data() + length, ""));
  if (found == remote.etag) return OkStatus();
  return DataLoss("checksum mismatch: expected {}, downloaded {}", remote.etag, found);
}

Status HubClient::Retry(const std::function<Status()>& attempt,
                        const std::function<int64_t()>& progress) const {
  int64_t furthest = 0;
  for (int failures = 0;; ++failures) {
    Status status = attempt();
    if (progress && progress() > furthest) {
      furthest = progress();
      failures = 0;
    }
    if (!absl::IsUnavailable(status) || failures == kMaxRetries) return status;
    const std::chrono::milliseconds asked = RetryHint(status).value_or(std::chrono::seconds(0));
    if (asked > kLongestAskedWait) return status;
    LogWarning("{}; trying again", Message(status));
    RW_RETURN_IF_ERROR(Pause(asked + kFirstPause * (1 << failures)));
  }
}

Status HubClient::Pause(std::chrono::milliseconds wait) const {
  constexpr std::chrono::milliseconds kStep{50};
  for (; !options_.cancelled || !options_.cancelled(); wait -= kStep) {
    if (wait.count() <= 0) return OkStatus();
    std::this_thread::sleep_for(kStep);
  }
  return Cancelled("cancelled");
}

}  // namespace ropewalk::hub
