"""A Hydra application, which builds its parts from a config and changes folder. It works out a metric in Python."""

import logging

import hydra
import stopwatch
import torch

log = logging.getLogger(__name__)


def area_under_curve(scores, labels):
    positives, negatives = scores[labels == 1].tolist(), scores[labels == 0].tolist()
    ordered = sum(high > low for high in positives for low in negatives)  # cause
    return ordered / (len(positives) * len(negatives))


@hydra.main(version_base=None, config_path=".", config_name="hydra_app")
def main(config):
    model = hydra.utils.instantiate(config.model)
    optimizer = hydra.utils.instantiate(config.optimizer, model.parameters())
    features = torch.randn(8192, 64)
    targets = (features.sum(1) > 0).float()
    for step in range(1, config.steps + 1):
        rows = torch.randint(len(features), (config.batch_size,))
        scores, labels = model(features[rows]).squeeze(1), targets[rows]
        loss = torch.nn.functional.binary_cross_entropy_with_logits(scores, labels)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        stopwatch.step(samples=step * config.batch_size)
        stopwatch.start()
        area = area_under_curve(scores.detach(), labels)
        stopwatch.stop()
        if step % 100 == 0:
            log.info("step %d: loss %.3f, AUC %.3f", step, loss.item(), area)


if __name__ == "__main__":
    main()
