ropewalk_library(engine
  SOURCES batch.cc draft_model.cc engine.cc generation.cc loader.cc mailbox.cc memory_plan.cc
          model_runner.cc own_drafts.cc pooling.cc prompt_lookup.cc sampler.cc scheduler.cc
          speculator.cc stepper.cc token_masks.cc tuning.cc validate.cc
  DEPS ropewalk_check ropewalk_kv ropewalk_models)
