"""What a campaign has found: its best nodes, the reasons for a pick, its lift, and what remains."""
