// Lets Python tests compare the tokenizer with `tokenizers` on many strings, without a model.
//   tokenizer_driver FOLDER_OR_GGUF        answers each line of JSON on stdin with one on stdout
//   tokenizer_driver FOLDER ROWS OUT.gguf  writes the folder's vocabulary as a GGUF file
#include <exception>
#include <iostream>
#include <nlohmann/json.hpp>
#include <string>
#include <vector>

#include "runtime/formats/gguf.h"
#include "runtime/models/model.h"
#include "runtime/text/tokenizer/gguf_conventions.h"
#include "runtime/text/tokenizer/text_stream.h"
#include "runtime/text/tokenizer/tokenizer.h"

namespace ropewalk::text {
namespace {

using Json = nlohmann::json;
using Ids = std::vector<int32_t>;

class NoTensors : public formats::Checkpoint {
 public:
  const formats::Metadata& metadata() const override { return metadata_; }
  std::span<const formats::TensorInfo> tensors() const override { return {}; }
  Status ReadRows(const formats::TensorInfo& tensor, int64_t, std::span<std::byte>) const override {
    return NotFound("no tensor {}", tensor.name);
  }

 private:
  formats::Metadata metadata_;
};

Status Export(const std::string& folder, int64_t rows, const std::string& path) {
  formats::Metadata metadata;
  metadata.Set("general.architecture", std::string("llama"));
  RW_RETURN_IF_ERROR(AddVocabulary(folder, rows, metadata));
  return formats::WriteGguf(path, metadata, NoTensors());
}

StatusOr<std::unique_ptr<Tokenizer>> Load(const std::string& path) {
  if (std::filesystem::is_directory(path)) return Tokenizer::FromFolder(path);
  RW_ASSIGN_OR_RETURN(const auto checkpoint, models::OpenCheckpoint(path));
  return Tokenizer::Load(*checkpoint);
}

StatusOr<Ids> Encode(const Tokenizer& tokenizer, const Json& request) {
  MarkedText prompt{request.at("text"), {}};
  if (!request.contains("literal")) {
    return tokenizer.Encode(prompt.text, {.add_special = request.value("add_special", true),
                                          .parse_special = request.value("parse_special", true)});
  }
  for (const Json& range : request.at("literal")) prompt.literal.push_back({range[0], range[1]});
  return tokenizer.Encode(prompt);
}

StatusOr<Json> Answer(const Tokenizer& tokenizer, const Json& request) {
  if (request.contains("text")) {
    RW_ASSIGN_OR_RETURN(const Ids ids, Encode(tokenizer, request));
    return Json(ids);
  }
  if (request.contains("ids")) {
    const DecodeOptions options{.skip_special = request.value("skip_special", true)};
    const auto ids = request.at("ids").get<Ids>();
    if (!request.contains("prompt")) return Json(tokenizer.Decode(ids, options));
    TextStream stream(tokenizer, request.at("prompt").get<Ids>(), {}, options);
    std::string text;
    for (const int32_t id : ids) text += stream.Push(id);
    return Json(text + stream.Finish());
  }
  return Json{{"size", tokenizer.vocab_size()},
              {"bos_id", tokenizer.bos_id() ? Json(*tokenizer.bos_id()) : Json()},
              {"adds_bos", tokenizer.adds_bos()},
              {"end_ids", Ids(tokenizer.end_ids().begin(), tokenizer.end_ids().end())},
              {"template", tokenizer.chat_template()},
              {"template_tokens", tokenizer.template_tokens()}};
}

Status Run(const std::vector<std::string>& args) {
  if (args.size() == 3) return Export(args[0], std::stoll(args[1]), args[2]);
  if (args.size() != 1) return InvalidArgument("usage: tokenizer_driver MODEL [ROWS OUT.gguf]");
  RW_ASSIGN_OR_RETURN(const auto tokenizer, Load(args[0]));
  std::ios::sync_with_stdio(false);
  std::cin.tie(nullptr);
  for (std::string line; std::getline(std::cin, line);) {
    RW_ASSIGN_OR_RETURN(const Json answer, Answer(*tokenizer, Json::parse(line)));
    std::cout << answer << '\n';
  }
  return OkStatus();
}

}  // namespace
}  // namespace ropewalk::text

int main(int argc, char** argv) {
  try {
    const ropewalk::Status status = ropewalk::text::Run({argv + 1, argv + argc});
    if (status.ok()) return 0;
    std::cerr << ropewalk::Message(status) << '\n';
    return 1;
  } catch (const std::exception& error) {
    std::cerr << error.what() << '\n';
    return 2;
  }
}
