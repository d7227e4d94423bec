"""What a linked person does from a chat. A hub with no bot never imports this."""
