"""The networks: input encoding, the actor, the discriminator, the encoder."""
