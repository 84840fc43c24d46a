kogia_layer(train
  SOURCES expert_load.cc first_format.cc learner.cc metrics.cc model_files.cc newton_schulz.cc
          optimizer.cc owners.cc replica.cc request.cc run_folder.cc run_record.cc schedule.cc
          start.cc state_file.cc texts.cc train.cc trainers.cc unused_keys.cc validation.cc
  USES convert data recipe engine)
# Otherwise g++ keeps a comparison as a branch, and the update loops stay scalar.
set_source_files_properties(optimizer.cc PROPERTIES COMPILE_OPTIONS -fno-trapping-math)
# They run once a step at most, and JSON is slow to optimise.
set_source_files_properties(metrics.cc run_record.cc PROPERTIES COMPILE_OPTIONS -O0)
