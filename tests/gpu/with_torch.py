"""A few training steps whose tensors grow, so that the caching allocator keeps asking for more."""

import torch

torch.manual_seed(1)
layer = torch.nn.Linear(256, 256).cuda()
optimiser = torch.optim.SGD(layer.parameters(), lr=0.01)
for step in range(1, 41):
    batch = torch.randn(256 * step, 256).cuda()
    loss = layer(batch.clone()).square().mean()
    optimiser.zero_grad()
    loss.backward()
    optimiser.step()
try:
    torch.empty(1 << 45, dtype=torch.uint8, device="cuda")
except torch.OutOfMemoryError:
    print("too large, as expected")
print(f"{loss.item():.4f}")
