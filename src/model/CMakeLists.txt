kogia_layer(model
  SOURCES compressed_attention.cc feed_forward.cc grouped_attention.cc latent_attention.cc
          objective.cc parts.cc transformer.cc
  USES ops)
