#include <ropewalk/client.h>
#include <ropewalk/tensor/tensor_client.h>

#include <iostream>

int main(int argc, char** argv) {
  if (argc != 2) return 2;
  const ropewalk::Client client(argv[1]);

  ropewalk::v1::GenerateRequest request;
  request.set_prompt("a");
  request.set_max_tokens(3);
  request.mutable_sampling()->set_temperature(0);
  (*request.mutable_sampling()->mutable_logit_bias())['b'] = 100;
  std::cout << client.Generate(request).value().choices(0).text() << "\n";

  const ropewalk::remote::TensorClient tensors(client);
  const auto numbers = tensors.Put(ropewalk::remote::Array::Of<float>({3}, {1, 2, 3})).value();
  const auto sum = tensors.Apply({"sum", {numbers}}).value();
  std::cout << tensors.Get(sum).value().Elements<float>().value()[0] << "\n";
}
