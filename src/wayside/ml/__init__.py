"""Machine learning shared by the studies: models, local training, federated rounds and the DQN."""
