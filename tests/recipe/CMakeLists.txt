kogia_test(recipe models.cc parameters_test.cc recipe_test.cc continuation_test.cc)
# Only the model knows which weights a config calls for.
target_link_libraries(recipe_test PRIVATE kogia_model)
