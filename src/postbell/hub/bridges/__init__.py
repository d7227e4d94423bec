"""What the hub keeps for bridges, takes in from them and gives them to mirror."""
