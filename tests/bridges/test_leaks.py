def test_a_file_that_holds_a_live_token_arrives_once_without_it(rig):
    rig.place.write("li/deploy.txt", f"Deploy with {rig.li.token} today.")
    rig.settle()
    rig.restart()
    rig.settle()
    (task,) = rig.mail("li")
    assert task.body == "Deploy with (a live Postbell token was removed by the hub) today."
    assert rig.li.download(task.attachments[0].id) == task.body.encode()
