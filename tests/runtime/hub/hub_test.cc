#include "runtime/hub/hub.h"

#include <arpa/inet.h>
#include <netinet/in.h>
#include <poll.h>
#include <sys/socket.h>
#include <unistd.h>

#include "runtime/hub/hub_files.h"
#include "tests/runtime/formats/test_files.h"

namespace ropewalk::hub {
namespace {

using testing::ElementsAre;

std::vector<std::string> Parts(const std::vector<std::string>& listing, const std::string& tag) {
  return ChooseModelFiles(listing, tag).value().gguf_parts;
}

TEST(Hub, ATagIsAWholeWordOfAnyCase) {
  const std::vector<std::string> listing = {"m-BF16.gguf",   "m.f16.gguf",      "mmproj-F16.gguf",
                                            "m-Q4_0.gguf",   "m-Q4_0_4_4.gguf", "m-q4_k_m.gguf",
                                            "a/m-Q8_0.gguf", "b/m-Q8_0.gguf"};
  EXPECT_THAT(Parts(listing, "F16"), ElementsAre("m.f16.gguf"));
  EXPECT_THAT(Parts(listing, "q4_0"), ElementsAre("m-Q4_0.gguf"));
  EXPECT_THAT(Parts(listing, ""), ElementsAre("m-q4_k_m.gguf"));
  EXPECT_THAT(Parts(listing, "b/m-Q8_0"), ElementsAre("b/m-Q8_0.gguf"));
  EXPECT_THAT(Parts({"only-Q8_0.gguf"}, ""), ElementsAre("only-Q8_0.gguf"));
  EXPECT_THAT(ChooseModelFiles(listing, "Q8_0"), formats::FailsWith("colon: a/m-Q8_0, b/m-Q8_0"));
  EXPECT_THAT(ChooseModelFiles(listing, "Q4_K"), formats::FailsWith("no GGUF file is tagged Q4_K"));
}

TEST(Hub, ASplitModelNeedsEveryPartAndYieldsToAWholeFile) {
  const std::string first = "Q6_K/m-00001-of-00002.gguf";
  const std::string second = "Q6_K/m-00002-of-00002.gguf";
  EXPECT_THAT(Parts({second, first}, "Q6_K"), ElementsAre(first, second));
  EXPECT_THAT(Parts({first, "Q6_K/m.gguf", second}, "Q6_K"), ElementsAre("Q6_K/m.gguf"));
  EXPECT_THAT(ChooseModelFiles({first}, "Q6_K"), formats::FailsWith(second + " is missing"));
}

TEST(Hub, SafetensorsWinUnlessThereIsATag) {
  EXPECT_THAT(Parts({"config.json", "model.safetensors", "m-Q4_K_M.gguf"}, ""), ElementsAre());
  EXPECT_THAT(ChooseModelFiles({"config.json", "model.safetensors"}, "Q8_0"),
              formats::FailsWith("pass --quantize Q8_0"));
}

TEST(Hub, MistypedPathsAreNotHubIds) {
  EXPECT_EQ(ParseHubId("Owner/name-1.5_b:Q4_K_M").value().tag, "Q4_K_M");
  for (const char* text :
       {"", "name", "/name", "./name", "../name", "a/b/c", "a/..", "a/b:", "a b/c", "a--b/c",
        "a/b?x=1", "models/m.gguf", "a/b:../c", "a/b@", "a/b@../c", "a/b@/c", "a/b@c?d", "a@b/c"}) {
    EXPECT_THAT(ParseHubId(text), formats::FailsWith("no such file or folder")) << text;
  }
}

TEST(Hub, CancellingEndsACallToAHubThatNeverAnswers) {
  const int listener = socket(AF_INET, SOCK_STREAM, 0);
  sockaddr_in address = {.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
  socklen_t size = sizeof(address);
  ASSERT_EQ(bind(listener, reinterpret_cast<sockaddr*>(&address), size), 0);
  ASSERT_EQ(listen(listener, 1), 0);
  ASSERT_EQ(getsockname(listener, reinterpret_cast<sockaddr*>(&address), &size), 0);
  setenv("no_proxy", "127.0.0.1", 1);
  const formats::ScratchFolder cache;
  const HubOptions options = {
      .endpoint = fmt::format("http://127.0.0.1:{}", ntohs(address.sin_port)),
      .cache = cache.path(),
      .token = "",
      .offline = false,
      .cancelled = [listener] {
        pollfd connected = {listener, POLLIN, 0};
        return poll(&connected, 1, 0) > 0;
      }};
  EXPECT_EQ(ResolveModel("owner/name", options).status().code(), absl::StatusCode::kCancelled);
  close(listener);
}

}  // namespace
}  // namespace ropewalk::hub
