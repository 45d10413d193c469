#include "server/http/request_reader.h"

#include <absl/strings/match.h>

// clang-format off
#include <utility>  // first, since Boost 1.74 uses std::exchange without including it
#include <boost/beast/http/basic_parser.hpp>
// clang-format on
#include <charconv>
#include <cstdint>
#include <limits>

namespace ropewalk {
namespace {

namespace beast_http = boost::beast::http;
using boost::beast::error_code;
using Text = boost::beast::string_view;

std::string PercentDecoded(std::string_view text) {
  std::string decoded;
  for (size_t i = 0; i < text.size(); ++i) {
    uint8_t byte = 0;
    const char* digits = text.data() + i + 1;
    const bool escape = text[i] == '%' && i + 2 < text.size() &&
                        std::from_chars(digits, digits + 2, byte, 16).ptr == digits + 2;
    decoded += escape ? static_cast<char>(byte) : text[i];
    if (escape) i += 2;
  }
  return decoded;
}

bool SameIgnoringCase(std::string_view a, std::string_view b) {
  return absl::EqualsIgnoreCase({a.data(), a.size()}, {b.data(), b.size()});
}

RequestReader::Fault Malformed(std::string_view why) {
  return {400, fmt::format("not an HTTP/1.1 request: {}", why)};
}

}  // namespace

std::string_view HttpHead::Header(std::string_view name) const {
  for (const auto& [key, value] : headers) {
    if (SameIgnoringCase(key, name)) return value;
  }
  return {};
}

// The body grows as it arrives, so a length that is only claimed costs no memory.
struct RequestReader::Parser final : beast_http::basic_parser<true> {
  HttpHead head;
  int version = 11;
  std::string body;
  uint64_t promised_bytes = 0;

  error_code Take(std::string& input) {
    error_code error;
    input.erase(0, put(boost::asio::const_buffer(input.data(), input.size()), error));
    return error == beast_http::error::need_more ? error_code() : error;
  }

  void on_request_impl(beast_http::verb /*verb*/, Text method, Text target, int number,
                       error_code& /*error*/) override {
    const std::string_view path(target.data(), target.size());
    head.method.assign(method.data(), method.size());
    head.path = PercentDecoded(path.substr(0, path.find('?')));
    version = number;
  }
  void on_field_impl(beast_http::field /*field*/, Text name, Text value,
                     error_code& /*error*/) override {
    head.headers.emplace_back(std::string(name.data(), name.size()),
                              std::string(value.data(), value.size()));
  }
  void on_header_impl(error_code& /*error*/) override {}
  size_t on_body_impl(Text bytes, error_code& /*error*/) override {
    body.append(bytes.data(), bytes.size());
    return bytes.size();
  }
  void on_chunk_header_impl(uint64_t size, Text /*extensions*/, error_code& /*error*/) override {
    promised_bytes = std::max(size, body.size() + size);
  }
  size_t on_chunk_body_impl(uint64_t /*left*/, Text bytes, error_code& error) override {
    return on_body_impl(bytes, error);
  }
  void on_response_impl(int /*status*/, Text /*reason*/, int /*version*/,
                        error_code& /*error*/) override {}
  void on_body_init_impl(const boost::optional<uint64_t>& /*length*/,
                         error_code& /*error*/) override {}
  void on_finish_impl(error_code& /*error*/) override {}
};

RequestReader::RequestReader() : parser_(std::make_unique<Parser>()) {
  parser_->header_limit(kMaxHeaderBytes);
  parser_->body_limit(std::numeric_limits<uint64_t>::max());  // each route has its own
}

RequestReader::~RequestReader() = default;

std::optional<RequestReader::Fault> RequestReader::ReadHead(std::string& input) {
  if (input.empty()) return std::nullopt;
  // A TLS handshake, for one, would otherwise wait here for the end of a line.
  if (!parser_->got_some() && (input[0] < 'A' || input[0] > 'Z')) return Malformed("bad method");
  const error_code error = parser_->Take(input);
  if (error == beast_http::error::header_limit) {
    return Fault{431, fmt::format("the header is over {} bytes", kMaxHeaderBytes)};
  }
  if (error) return Malformed(error.message());
  if (!has_head()) return std::nullopt;
  // A proxy might find the end of such a body somewhere else than we do.
  if (!parser_->chunked() && !parser_->head.Header("Transfer-Encoding").empty()) {
    return Malformed("the only transfer encoding is chunked");
  }
  parser_->promised_bytes = parser_->content_length().value_or(0);
  return std::nullopt;
}

std::optional<RequestReader::Fault> RequestReader::ReadBody(std::string& input, size_t max_bytes) {
  for (size_t before = 0; parser_->promised_bytes <= max_bytes;) {
    if (complete() || input.empty()) return std::nullopt;
    if (std::exchange(before, input.size()) == input.size()) {
      if (input.size() <= kMaxHeaderBytes) return std::nullopt;
      return Malformed("a chunk's header is too long");
    }
    if (const error_code error = parser_->Take(input)) return Malformed(error.message());
  }
  return Fault{413, fmt::format("the body is over {} bytes", max_bytes)};
}

bool RequestReader::has_head() const { return parser_->is_header_done(); }
bool RequestReader::complete() const { return parser_->is_done(); }

HttpHead RequestReader::Head() const {
  HttpHead head = parser_->head;
  if (!wants_body()) head.method = "GET";
  return head;
}

bool RequestReader::wants_body() const { return parser_->head.method != "HEAD"; }
bool RequestReader::is_http_1_0() const { return parser_->version == 10; }
bool RequestReader::keep_alive() const { return !is_http_1_0() && parser_->keep_alive(); }

bool RequestReader::expects_continue() const {
  return !is_http_1_0() && SameIgnoringCase(parser_->head.Header("Expect"), "100-continue");
}

std::string& RequestReader::body() { return parser_->body; }

}  // namespace ropewalk
