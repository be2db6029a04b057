"""Data-parallel training. Start it with: torchrun --standalone --nproc-per-node 2 distributed.py MODEL"""

import argparse

import torch
import torch.distributed as dist
import torch.distributed.nn  # Now: imported after init_process_group, it keeps the group alive for ever.
from torch import nn
from torch.utils.data import DataLoader, DistributedSampler, TensorDataset

import hcnn
from hcnn.torch import from_torch, to_torch

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("model", help="where to save, for hcnn.HCNN.load")
parser.add_argument("--epochs", type=int, default=10)
parser.add_argument("--batch-size", type=int, default=64, help="of all the processes together")
args = parser.parse_args()

dist.init_process_group("gloo")
rank, processes = dist.get_rank(), dist.get_world_size()
if args.batch_size % processes:
    parser.error(f"{processes} processes cannot share a batch of {args.batch_size} evenly")

# Do neighbouring vertices tend to agree or to disagree? Every process makes the same data.
generator = torch.Generator().manual_seed(0)
noise, y = torch.randn(1024, 64, generator=generator), torch.randint(2, (1024,), generator=generator)
x = noise + (y[:, None] - 0.5) * noise[:, torch.arange(64) ^ 1]
data = TensorDataset(x, y)
shard = DistributedSampler(data)
loader = DataLoader(data, args.batch_size // processes, sampler=shard)

layers = [hcnn.LayerSpec.conv(8, "tanh", use_bias=False, bn=True), hcnn.LayerSpec.conv(8)]
net = hcnn.HCNN.from_layers(layers, dim=6, num_outputs=2, readout="mean")
model = nn.parallel.DistributedDataParallel(to_torch(net))
optimizer = torch.optim.SGD(model.parameters(), lr=0.05, momentum=0.9)

for epoch in range(args.epochs):
    shard.set_epoch(epoch)
    for rows, labels in loader:
        optimizer.zero_grad()
        nn.functional.cross_entropy(model(rows), labels).backward()
        optimizer.step()
        # Left alone, the running statistics of bn would come from the first process's shard only.
        for statistic in model.buffers():
            dist.all_reduce(statistic.div_(processes))

if rank == 0:
    net = from_torch(model.module)
    net.save(args.model)
    print(f"training accuracy: {hcnn.evaluate_classification(net, x.numpy(), y.numpy()).accuracy:.1f}%")

# The model holds the group too. A group that outlives this call can abort or hang the exit.
del model
dist.destroy_process_group()
