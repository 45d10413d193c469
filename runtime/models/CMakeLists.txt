ropewalk_library(models
  SOURCES
    model.cc decoder_config.cc embedding_usage.cc families.cc hf_builder.cc hf_rope.cc open.cc
    rope_config.cc settings.cc transformer.cc
    bert.cc gemma.cc gpt2.cc gpt_oss.cc llama.cc phi3.cc qwen35.cc smollm3.cc
  DEPS ropewalk_nn)
