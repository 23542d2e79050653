"""The U-Net, model folders, and what the networks are fed."""
