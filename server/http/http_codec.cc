#include "server/http/http_codec.h"

#include <absl/strings/match.h>

// clang-format off
#include <utility>  // first, since Boost 1.74 uses std::exchange without including it
#include <boost/beast/core/buffers_to_string.hpp>
#include <boost/beast/http/basic_parser.hpp>
#include <boost/beast/http/chunk_encode.hpp>
#include <boost/beast/http/fields.hpp>
// clang-format on
#include <charconv>
#include <cstdint>
#include <limits>

namespace ropewalk::server::http {
namespace {

namespace beast_http = boost::beast::http;
using boost::beast::buffers_to_string;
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

HttpCodec::Fault Malformed(std::string_view why) {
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
struct HttpCodec::Parser final : beast_http::basic_parser<true> {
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

HttpCodec::HttpCodec() : parser_(std::make_unique<Parser>()) {
  parser_->header_limit(kMaxHeaderBytes);
  parser_->body_limit(std::numeric_limits<uint64_t>::max());  // each route has its own
}

HttpCodec::~HttpCodec() = default;

std::optional<HttpCodec::Fault> HttpCodec::ReadHead(std::string& input) {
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

std::optional<HttpCodec::Fault> HttpCodec::ReadBody(std::string& input, size_t max_bytes) {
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

bool HttpCodec::has_head() const { return parser_->is_header_done(); }
bool HttpCodec::complete() const { return parser_->is_done(); }

HttpHead HttpCodec::Head() const {
  HttpHead head = parser_->head;
  if (!wants_body()) head.method = "GET";
  return head;
}

bool HttpCodec::wants_body() const { return parser_->head.method != "HEAD"; }
bool HttpCodec::is_http_1_0() const { return parser_->version == 10; }
bool HttpCodec::keep_alive() const { return !is_http_1_0() && parser_->keep_alive(); }

bool HttpCodec::expects_continue() const {
  return !is_http_1_0() && SameIgnoringCase(parser_->head.Header("Expect"), "100-continue");
}

std::string& HttpCodec::body() { return parser_->body; }

std::string HttpCodec::Write(const HttpResponse& response, bool whole, bool keep_alive) const {
  using beast_http::field;
  beast_http::fields fields;
  fields.set(field::content_type, response.content_type);
  for (const auto& [name, value] : response.headers) {
    if (value.find_first_of("\r\n") == std::string::npos) fields.insert(name, value);
  }
  if (!keep_alive) fields.set(field::connection, "close");
  if (whole) fields.set(field::content_length, std::to_string(response.body.size()));
  if (!whole && !is_http_1_0()) fields.set(field::transfer_encoding, "chunked");
  std::string bytes = buffers_to_string(
      beast_http::fields::writer(fields, parser_->version, response.status).get());
  if (!whole) bytes += Frame(response.body, /*last=*/false);
  if (whole && wants_body()) bytes += response.body;
  return bytes;
}

std::string HttpCodec::Frame(std::string_view piece, bool last) const {
  if (is_http_1_0()) return std::string(piece);
  const boost::asio::const_buffer buffer(piece.data(), piece.size());
  std::string chunk = piece.empty() ? "" : buffers_to_string(beast_http::make_chunk(buffer));
  if (last) chunk += buffers_to_string(beast_http::make_chunk_last());
  return chunk;
}

}  // namespace ropewalk::server::http
