steps: 400
batch_size: 512
model:
  _target_: torch.nn.Sequential
  _args_:
    - {_target_: torch.nn.Linear, in_features: 64, out_features: 256}
    - {_target_: torch.nn.ReLU}
    - {_target_: torch.nn.Linear, in_features: 256, out_features: 1}
optimizer:
  _target_: torch.optim.SGD
  lr: 0.1
hydra:
  job:
    chdir: true
