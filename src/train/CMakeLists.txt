kogia_layer(train
  SOURCES expert_load.cc frozen_models.cc initial_model.cc replica.cc request.cc train.cc trainer.cc
          training_gpu.cc training_ranks.cc
          unused_keys.cc validation.cc objectives/distillation.cc
          objectives/dpo.cc objectives/finetuning.cc objectives/grpo.cc objectives/grpo_loss.cc
          objectives/pretraining.cc objectives/rewards.cc objectives/rollouts.cc objectives/sft.cc
          optimizers/optimizer.cc optimizers/owners.cc
          optimizers/schedule.cc run/chat_choice.cc run/first_format.cc run/metrics.cc
          run/model_files.cc run/run_folder.cc run/run_record.cc run/state_file.cc
  USES convert eval recipe)
# They run once a step at most, and JSON is slow to optimise.
set_source_files_properties(run/metrics.cc run/run_record.cc PROPERTIES COMPILE_OPTIONS -O0)
