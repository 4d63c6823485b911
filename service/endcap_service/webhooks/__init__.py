"""What the deliveries of Shopify and Segment mean. `routes/webhooks.py` receives them and checks their signatures."""
